import { createRequire } from "node:module";

// Unlike `import`, this finds the tools through NODE_PATH, so that none is installed among the sources.
const { configs } = createRequire(import.meta.url)("@eslint/js");

// The type checker knows the browser's names.
export default [{ files: ["live.js"], rules: { ...configs.recommended.rules, "no-undef": "off" } }];
