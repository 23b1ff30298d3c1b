//! Headless Chromium, driven over WebDriver. With `GECKODRIVER` set to that program, it is Firefox.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Reply, wait_for};

pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";
const FLAGS: &str = "--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run --no-proxy-server \
    --disable-background-networking --disable-component-update --disable-sync --window-size=1280,900";

pub struct Browser {
    /// Ends the driver and the browser, which share its process group, when its input closes.
    janitor: Child,
    session: Api,
    site: Api,
    pub is_chromium: bool,
    _folder: TempDir,
}

impl Browser {
    pub fn on(site: &Api) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        let gecko = std::env::var_os("GECKODRIVER");
        let is_chromium = gecko.is_none();
        let janitor = Command::new("sh")
            .args(["-c", r#"("$0" --port=0 || echo "no driver") 2>&1 & read -r _; kill -KILL 0"#])
            .arg(gecko.or(std::env::var_os("CHROMEDRIVER")).unwrap_or("chromedriver".into()))
            .env("TMPDIR", folder.path())
            .stdin(Stdio::piped())
            .stdout(File::create(&log).unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        let driver = wait_for("the driver to start", || {
            let output = fs::read_to_string(&log).unwrap();
            assert!(!output.contains("no driver"), "run scripts/test, or set CHROMEDRIVER: {output}");
            let announcement = if is_chromium { "started successfully on port " } else { "Listening on 127.0.0.1:" };
            let port = output.split_once(announcement)?.1.split_once(['.', '\n'])?.0;
            Some(format!("http://127.0.0.1:{port}/session"))
        });
        // Chromium refuses to start its sandbox as root.
        let flags = FLAGS.split_whitespace().chain(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({
            "goog:chromeOptions": {"args": flags.collect::<Vec<_>>()},
            "goog:loggingPrefs": {"browser": "SEVERE"},
            "moz:firefoxOptions": {"args": ["-headless", "-width=1280", "-height=900"], "prefs": {"network.dns.disabled": true}},
        });
        let started = Api::at(&driver).post("", &json!({"capabilities": {"alwaysMatch": wanted}})).ok();
        let session = Api::at(&format!("{driver}/{}", started["value"]["sessionId"].as_str().unwrap()));
        Self { janitor, session, site: site.clone(), is_chromium, _folder: folder }
    }

    #[track_caller]
    pub fn open(&self, path: &str) -> &Self {
        self.session.post("/url", &json!({"url": self.site.url() + path})).ok();
        self
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.script(&format!("return {expression}"), json!([])).ok()["value"].take()
    }

    /// The text of each element that `selector` finds, as it is rendered.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        self.try_texts(selector).expect("a loaded page")
    }

    /// Waits until an element shows `text`, whether by a new page or by a live update.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) -> &Self {
        wait_for(&format!("`{text}` in {selector}"), || {
            self.try_texts(selector)?.iter().any(|shown| shown.contains(text)).then_some(())
        });
        self
    }

    /// Clicks the link, button or label that begins with `text`.
    #[track_caller]
    pub fn press(&self, text: &str) -> &Self {
        let find = "return [...document.querySelectorAll('a, button, label, summary')]
                        .find((it) => it.checkVisibility() && it.innerText.trim().split('\\n')[0] === arguments[0])";
        self.act(find, text, "click", &json!({}))
    }

    #[track_caller]
    pub fn click(&self, selector: &str) -> &Self {
        self.act("return document.querySelector(arguments[0])", selector, "click", &json!({}))
    }

    /// Replaces a field's text.
    #[track_caller]
    pub fn fill(&self, field: &str, text: &str) -> &Self {
        let find =
            "const field = document.getElementsByName(arguments[0])[0]; if (field) field.value = ''; return field";
        self.act(find, field, "value", &json!({"text": text}))
    }

    /// Types wherever the focus is.
    #[track_caller]
    pub fn keys(&self, keys: &str) -> &Self {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.session.post("/actions", &json!({"actions": [keyboard]})).ok();
        self
    }

    /// A command of Chromium's own protocol.
    #[track_caller]
    pub fn devtools(&self, command: &str, parameters: Value) -> &Self {
        self.session.post("/goog/cdp/execute", &json!({"cmd": command, "params": parameters})).ok();
        self
    }

    /// Firefox's window is never narrower than 500 pixels.
    pub fn resize(&self, width: u32) -> &Self {
        if self.is_chromium {
            let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
            return self.devtools("Emulation.setDeviceMetricsOverride", metrics);
        }
        self.session.post("/window/rect", &json!({"width": width, "height": 800})).ok();
        self
    }

    /// What axe-core finds fault with. `AXE` names its script.
    pub fn violations(&self) -> Value {
        static AXE: LazyLock<String> =
            LazyLock::new(|| fs::read_to_string(std::env::var("AXE").expect("run scripts/test, or set AXE")).unwrap());
        if self.evaluate("'axe' in window") == false {
            self.script(&AXE, json!([])).ok();
        }
        self.evaluate(
            "window.axe.run().then(({violations}) => violations.flatMap(({id, nodes}) =>
                 nodes.map((node) => `${id}: ${node.html.slice(0, 200)}: ${node.failureSummary}`)))",
        )
    }

    /// No script error, breach of the content security policy or failed request. Only Chromium tells.
    #[track_caller]
    pub fn assert_no_complaints(&self) {
        if self.is_chromium {
            assert_eq!(self.session.post("/se/log", &json!({"type": "browser"})).ok()["value"], json!([]));
        }
    }

    fn script(&self, script: &str, arguments: Value) -> Reply {
        self.session.post("/execute/sync", &json!({"script": script, "args": arguments}))
    }

    fn try_texts(&self, selector: &str) -> Option<Vec<String>> {
        let script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText ?? it.textContent)";
        serde_json::from_value(self.script(script, json!([selector])).json()["value"].take()).ok()
    }

    /// Tries again if a live update replaces the element in between.
    #[track_caller]
    fn act(&self, find: &str, wanted: &str, action: &str, body: &Value) -> &Self {
        wait_for(&format!("`{wanted}` to take a {action}"), || {
            let found = self.script(find, json!([wanted])).json();
            let element = found["value"]["element-6066-11e4-a52e-4f735466cecf"].as_str()?;
            (self.session.post(&format!("/element/{element}/{action}"), body).status == 200).then_some(())
        });
        self
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The page shows:\n{}", self.try_texts("body").unwrap_or_default().concat());
        }
        self.session.request("DELETE", "").try_send().ok();
        // Waiting closes the janitor's input.
        self.janitor.wait().ok();
    }
}
