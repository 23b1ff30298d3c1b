//! Jobs and connections as users write them, and which combinations are legal. No I/O.

mod carry;
mod connection;
mod document;
mod extract;
mod file_format;
mod file_names;
mod file_rules;
mod file_type;
mod formula;
mod job;
mod mask;
mod mask_rules;
mod period;
mod project_rules;
mod reconcile;
mod renames;
mod require;
mod roster;
mod rules;
mod schedule;
mod selector;
mod slice;
mod slice_rules;
mod step;
mod step_rules;
mod target;
mod text_schemas;
mod written;

pub use carry::made_from;
pub use connection::{Connection, WAREHOUSE};
pub use document::{check_name, parse};
pub use extract::{
    CaptureSettings, Cleanup, Each, Extract, Install, LogTable, Method, MethodName, Reconcile, Watermark, Window,
};
pub use file_format::{FileFormat, FileKind};
pub use file_names::{DatePattern, FilePattern, is_unfinished};
pub use file_rules::folded_name;
pub use file_type::FileType;
pub use formula::formula;
pub use job::{Assertion, BadValue, Check, HistoryFidelity, Job, OnFail, Relation, Rows, Severity, Source};
pub use mask::MASK_KEY;
pub use period::{Moment, Period, Unit};
pub use renames::Renames;
pub use roster::{Named, Roster, Tie};
pub use schedule::Schedule;
pub use slice::{Constant, Slice};
pub use step::{Aggregate, Bucket, Join, JoinType, Latest, Lookup, Missing, Pivot, RunningTotal, Sql, Step};
pub use target::{Bookkeeping, History, Index, OnDelete, OnSchemaChange, Strategy, Target};
pub(crate) use written::display_as_written;
