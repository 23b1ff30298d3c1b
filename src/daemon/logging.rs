//! The log on standard error.

use std::fmt;

use serde_json::{Map, Value};
use tracing::{Event, Span, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Format, Json, JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormattedFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::settings::{LogFormat, Settings};

/// Only siltline's own events are logged: a library's may quote a URL or a statement's values.
pub fn init_logging(settings: &Settings) {
    let format = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).with_ansi(false);
    let format = match settings.log_format {
        LogFormat::Json => format
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false)
            .map_event_format(Flat)
            .boxed(),
        LogFormat::Text => format.boxed(),
    };
    tracing_subscriber::registry().with(format).with(Targets::new().with_target("siltline", settings.log_level)).init();
}

/// Gives `run_id` and `job` to each line logged inside it. It has the highest level, so that no `--log-level` drops it.
pub fn run_span(run_id: i64, job: &str) -> Span {
    tracing::error_span!("run", run_id, job)
}

/// Puts the fields of a line's spans beside its own, where the library's format would nest them.
struct Flat(Format<Json>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for Flat {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let parse = |text: &str| serde_json::from_str::<Map<String, Value>>(text).map_err(|_| fmt::Error);
        let mut own = String::new();
        self.0.format_event(context, Writer::new(&mut own), event)?;
        let mut line = parse(&own)?;
        for span in context.event_scope().into_iter().flatten() {
            if let Some(fields) = span.extensions().get::<FormattedFields<JsonFields>>() {
                for (name, value) in parse(fields)? {
                    line.entry(name).or_insert(value);
                }
            }
        }
        writeln!(writer, "{}", Value::Object(line))
    }
}
