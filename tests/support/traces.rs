//! Looking for a value wherever siltline could have left it.

use itertools::Itertools;

use super::{Daemon, Db};

impl Db {
    /// The tables that hold `text`, as it is or in hex. Of a source, only siltline's own are looked at.
    pub fn traces(&self, text: &str) -> Vec<String> {
        let tables = self.rows(
            "select oid::regclass from pg_class
              where relkind = 'r' and relpersistence <> 't' and relnamespace::regnamespace::text !~ '^(pg_|information_|citus|columnar)'
                and (to_regnamespace('siltline') is not null or relnamespace = to_regnamespace('siltline_capture'))",
        );
        let hex = text.bytes().map(|byte| format!("{byte:02x}")).join("");
        let search = |table: &String| {
            format!(
                "(select '{table}' from {table} as t where strpos((t.*)::text, '{text}') + strpos((t.*)::text, '{hex}') > 0 limit 1)"
            )
        };
        tables.chunks(50).flat_map(|some| self.rows(&some.iter().map(search).join(";"))).collect()
    }
}

impl Daemon {
    /// Which of its log and its answers about the job hold `text`.
    pub fn traces(&self, job: &str, text: &str) -> Vec<String> {
        let list = format!("/v1/runs?job={job}&limit=1000");
        let runs = self.get(&list).items().into_iter().map(|run| format!("/v1/runs/{}", run["id"]));
        let paths = runs.flat_map(|run| ["", "/sql", "/rejects"].map(|part| format!("{run}{part}")));
        let paths = paths.chain([list.clone(), format!("/v1/jobs/{job}"), "/metrics".to_owned()]);
        let log = self.logs().contains(text).then(|| "the log".to_owned());
        paths.filter(|path| self.get(path).text.contains(text)).chain(log).collect()
    }
}
