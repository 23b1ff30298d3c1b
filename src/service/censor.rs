//! What a viewer is not shown: row values, the positions that are taken from them, and where webhooks go.

use super::access::Caller;
use crate::error::Error;
use crate::model::answers::CheckpointView;
use crate::model::report::{RunsOn, Statement};
use crate::spec::Job;
use crate::wire::url::HIDDEN;

impl Caller {
    /// For the errors of whatever a viewer may have a source or a target do.
    pub fn censor(&self, error: Error) -> Error {
        Error { values: error.values.filter(|_| self.sees_values()), ..error }
    }

    /// A webhook's URL is often its only secret.
    pub(super) fn censor_job(&self, job: &mut Job) {
        if let Some(notify) = job.notify.as_mut().filter(|_| !self.sees_values()) {
            HIDDEN.clone_into(&mut notify.url);
        }
    }

    pub(super) fn censor_checkpoint(&self, checkpoint: CheckpointView) -> CheckpointView {
        let shown = |position: Option<String>| position.filter(|_| self.sees_values());
        CheckpointView { position: shown(checkpoint.position), pending: shown(checkpoint.pending), ..checkpoint }
    }

    /// A position is a number or a time. Only a source's statements quote the former, and its triggers neither.
    pub(super) fn censor_statements(&self, mut statements: Vec<Statement>) -> Vec<Statement> {
        for statement in statements.iter_mut().filter(|it| !self.sees_values() && it.name != "install_capture") {
            let in_source = statement.runs_on == RunsOn::Source;
            statement.sql = without_figures(&statement.sql, |figure| in_source || figure.matches('-').count() >= 2);
        }
        statements
    }
}

/// A figure is a number, a date or a time that is not part of a name.
fn without_figures(sql: &str, is_secret: impl Fn(&str) -> bool) -> String {
    let (mut shown, mut rest) = (String::new(), sql);
    while let Some(first) = rest.chars().next() {
        let is_in_name = shown.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let length = if first.is_ascii_digit() && !is_in_name { figure_length(rest.as_bytes()) } else { 0 };
        let (piece, after) = rest.split_at(length.max(first.len_utf8()));
        shown.push_str(if length > 0 && is_secret(piece) { HIDDEN } else { piece });
        rest = after;
    }
    shown
}

fn figure_length(text: &[u8]) -> usize {
    let joins = |at: usize| b"-+:. T".contains(&text[at]) && text.get(at + 1).is_some_and(u8::is_ascii_digit);
    (0..text.len()).find(|at| !text[*at].is_ascii_digit() && !joins(*at)).unwrap_or(text.len())
}
