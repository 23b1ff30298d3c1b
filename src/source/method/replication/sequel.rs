//! How a read follows on from the checkpoint: which images it loads, and which rows it needs of the source.

use std::ops::Range;

use itertools::Itertools;

use super::demand::{Demand, Way};
use super::reader::{Reader, Slots};
use super::span::Span;
use crate::catalog::captures;
use crate::catalog::inbox::{self, Kind};
use crate::error::Result;
use crate::model::batch::Marks;
use crate::model::inbox::{Entry, Images, LoggedColumn};
use crate::model::journal::Revisit;
use crate::model::position::{InboxMark, MarkedColumn, Position};
use crate::model::unit::{MOST_UNITS, Pending};
use crate::source::capture::{Driver, NEW_COLUMN};
use crate::source::extractor::Request;
use crate::source::log::Survey;
use crate::source::method::context::ReadContext;
use crate::source::method::extraction::{Extraction, History, Selection};
use crate::source::scan::Scan;
use crate::source::select::{Branch, Select, given};
use crate::source::session::Snapshot;
use crate::source::syntax::{Row, value_name};
use crate::source::wanted::Wanted;
use crate::sql::{Predicate, all};

/// Beyond this many rows to fetch by name, everything is read.
const MOST_NAMED: usize = 5 * MOST_UNITS;

const UNMASKED: &str = "some changes lack a column: it is new, or the stream's daemon lacked the mask's key";

pub struct Sequel<'a> {
    pub context: &'a ReadContext<'a>,
    pub survey: &'a Survey,
    pub demand: &'a Demand<'a>,
    pub snapshot: &'a Snapshot,
}

pub struct Read {
    selection: Selection,
    named: (Vec<Row>, Option<Revisit>),
    history: History,
    mark: InboxMark,
}

impl Read {
    pub fn into_extraction(self, snapshot: Snapshot) -> Extraction {
        let Self { selection, named, history, mark } = self;
        Extraction { named, history, ..Extraction::new(selection, snapshot, Position::Inbox(mark)) }
    }
}

/// Why the images do not tell the whole story.
struct Gap {
    why: String,
    /// Some committed states are not among them.
    loses_states: bool,
}

impl Gap {
    fn new(why: &str, loses_states: bool) -> Option<Self> {
        Some(Self { why: why.to_owned(), loses_states })
    }
}

impl<'a> Sequel<'a> {
    pub fn earlier(&self) -> Option<&'a InboxMark> {
        match self.context.position() {
            Some(Position::Inbox(mark)) => Some(mark),
            _ => None,
        }
    }

    fn reader(&self, capture_id: i32, layouts: Vec<Slots>) -> Reader<'a> {
        Reader { scan: self.context.scan, demand: self.demand, survey: self.survey, capture_id, layouts }
    }

    fn mark(&self, capture: i32, read: i64, whole_since: i64) -> InboxMark {
        let table = self.context.scan.request.shape;
        let marked = |logged: &LoggedColumn| {
            let column = table.columns.iter().find(|column| column.name == logged.name)?;
            Some(MarkedColumn { logged: logged.clone(), number: column.number, ty: column.ty.clone() })
        };
        let Survey { columns, stamp, parts, .. } = self.survey;
        let columns = columns.iter().filter_map(marked).collect();
        InboxMark { capture, edition: None, read, whole_since, stamp: stamp.clone(), parts: parts.clone(), columns }
    }

    /// What the next run does if the table changes only as the log says.
    pub fn outline(&self) -> Read {
        let (scan, earlier) = (self.context.scan, self.earlier());
        let (capture, from) = earlier.map_or((0, 0), |mark| (mark.capture, mark.read));
        let mark = self.mark(capture, from, from);
        let is_sound =
            self.context.trusted(earlier, self.snapshot).is_some_and(|mark| self.change_since(mark).is_none());
        if !is_sound || scan.request.everything {
            let (selection, named, history) = (Selection::everything(scan), Default::default(), History::default());
            return Read { selection, named, history, mark };
        }
        let (reader, present) = (self.reader(capture, Vec::new()), Slots::present(self.demand));
        let images = Images { present_from: Some(from), ..reader.images(&[&present], &(from..i64::MAX), &[], None) };
        let blank = vec![None; self.demand.named.len()];
        let (selection, named) = self.select(Vec::from_iter((self.demand.way != Way::Rows).then_some(blank)));
        Read { selection, named, history: self.history(Some(images)), mark }
    }

    /// What the source's catalog shows to have happened out of the log's sight.
    fn change_since(&self, earlier: &InboxMark) -> Option<Gap> {
        let now = self.mark(earlier.capture, 0, 0);
        match () {
            () if earlier.capture != 0 && now.stamp != earlier.stamp => {
                Gap::new("the table had left the publication, or its replica identity changed", true)
            }
            () if now.columns != earlier.columns => Gap::new("the table's columns changed", false),
            () if earlier.parts.iter().any(|(part, was)| now.parts.get(part) != Some(was)) => {
                Gap::new("a partition was detached or dropped", false)
            }
            () => None,
        }
    }

    fn gap(&self, earlier: &InboxMark, span: &Span, reader: &Reader, kinds: &[Kind]) -> Option<Gap> {
        let is = |entry| kinds.iter().find(|kind| kind.entry() == entry);
        let mut written = kinds.iter().filter(|kind| kind.entry() == Entry::Partition).flat_map(|kind| &kind.note);
        match is(Entry::Break) {
            _ if earlier.capture != span.capture.id => Gap::new("the table's changes were not being kept", true),
            _ if span.capture.complete_from > earlier.read => {
                Gap::new(span.capture.gap.as_deref().unwrap_or_default(), true)
            }
            _ if let Some(gap) = self.change_since(earlier) => Some(gap),
            Some(kind) => Gap::new(kind.note.as_deref().unwrap_or_default(), false),
            None if is(Entry::Truncation).is_some() => Gap::new("the table was truncated", false),
            None if written.any(|part| !earlier.parts.contains_key(part)) => {
                Gap::new("rows were written to a new partition", false)
            }
            None if !reader.used(kinds).iter().all(|slots| slots.is_whole()) => {
                Gap::new(if self.demand.wants.masked.is_empty() { NEW_COLUMN } else { UNMASKED }, false)
            }
            None if earlier.edition != span.capture.edition => {
                Gap::new("what the job needs of the log has changed since its last load", false)
            }
            None => None,
        }
    }

    /// `None` if the snapshot will not do, and another may.
    pub async fn read(&self, session: &mut dyn Driver, span: &Span) -> Result<Option<Read>> {
        let (context, way) = (self.context, self.demand.way);
        let (scan, request, pool, id) = (context.scan, context.scan.request, &context.feed.pool, span.capture.id);
        let (earlier, end) = (self.earlier(), span.end);
        let from = earlier.filter(|mark| mark.capture == id).map(|mark| mark.read);
        if from > Some(end) || span.capture.complete_from > end {
            return Ok(None);
        }
        let mut range = from.unwrap_or(end)..end;
        let mut kinds = inbox::contents(pool, id, &range).await?;
        let columns = earlier.filter(|_| from.is_some()).map_or(&[][..], |mark| &mark.columns);
        let slots = |layout| Slots::new(self.demand, self.survey, columns, layout);
        let reader = self.reader(id, inbox::layouts(pool, id).await?.iter().map(slots).collect());

        let gap = earlier.and_then(|mark| self.gap(mark, span, &reader, &kinds));
        let mut is_whole = context.trusted(earlier, self.snapshot).is_some();
        if let Some(gap) = gap.as_ref().filter(|_| is_whole) {
            context.distrust(&gap.why);
        }
        if request.every_state && gap.as_ref().is_some_and(|gap| gap.loses_states) {
            context.progress.warn("states that came and went since the last run were lost: the log no longer has them");
        }
        is_whole &= gap.is_none();
        let mut resumes =
            is_whole && !request.everything && !context.gained_rows(session, self.snapshot, &Predicate::TRUE).await?;

        let (layouts, unsent) = (reader.used(&kinds), reader.unsent(&kinds));
        let mut names = Vec::new();
        if resumes && !layouts.is_empty() && (way != Way::Rows || !unsent.is_empty()) {
            let lacking = (way == Way::Rows).then_some(&unsent[..]);
            names = inbox::values(pool, reader.names(&layouts, &range, lacking, MOST_NAMED + 1)).await?;
            // Only the source's own row can be judged by a key that the warehouse cannot hold.
            let is_named = |place: &usize| self.demand.named.contains(&self.demand.columns[*place]);
            if names.len() > MOST_NAMED || reader.flawed(&kinds).iter().any(is_named) {
                context.distrust(&format!(
                    "more than {MOST_NAMED} rows would be read one by one, or a key is a bad value"
                ));
                resumes = false;
            } else if !names.is_empty() && self.demand.named.iter().any(|column| request.masks.covers(&column.name)) {
                context.distrust("rows must be read from the source, and the log names them by a masked column");
                resumes = false;
            }
        }

        let (mut read, mut present_from) = (end, Some(range.start));
        let reads_rows = !(resumes && names.is_empty() && request.pending.is_empty() && request.revisits.is_empty());
        if reads_rows {
            let Some(cut) = span.cut(pool).await? else { return Ok(None) };
            let loads_images = request.every_state || (way == Way::Rows && resumes);
            let is_disturbed = |kind: &Kind| matches!(kind.entry(), Entry::Truncation | Entry::Break);
            // Where a row's images cannot stand in for it, the snapshot must be of one very place in the log.
            let is_overlaid = loads_images && !cut.is_exact;
            if is_overlaid {
                let late = inbox::contents(pool, id, &(cut.shown..end)).await?;
                let is_plain = reader.unsent(&late).is_empty() && !late.iter().any(is_disturbed);
                let is_plain = is_plain && unsent.is_empty() && reader.used(&late).iter().all(|slots| slots.is_whole());
                if !(way == Way::Rows && is_plain) {
                    return Ok(None);
                }
            }
            if Some(cut.shown) < from || cut.shown < span.capture.complete_from {
                return Ok(None);
            }
            read = if is_overlaid { end } else { cut.shown };
            if !resumes {
                present_from = is_overlaid.then_some(cut.shown);
            }
            if (from.unwrap_or(cut.shown)..read) != range {
                range = from.unwrap_or(cut.shown)..read;
                kinds = inbox::contents(pool, id, &range).await?;
            }
        }

        let whole_since = earlier.filter(|_| resumes).map_or(read, |mark| mark.whole_since);
        let before =
            earlier.filter(|_| is_whole).map(|mark| mark.whole_since.max(span.capture.complete_from)..mark.read);
        let (selection, named) =
            if resumes { self.select(names) } else { (Selection::everything(scan), Default::default()) };
        let mut history = History::default();
        if request.every_state || (way == Way::Rows && resumes) {
            history = self.images(&reader, (&range, &kinds), before).await?;
        }
        // The run itself masks the images first, and can then read them.
        if !request.writes && !request.masks.is_empty() && span.capture.edition.is_none() {
            history.undecodable.clear();
        }
        if let Some((images, _)) = &mut history.images {
            (images.meets_rows, images.present_from) = (reads_rows, present_from);
            let pruned = format!("SELECT FROM siltline.captures WHERE id = {id} AND complete_from > {}", range.start);
            images.pruned = resumes.then_some(pruned);
        }
        // Pruning is put on record first, so this shows whether it may have overtaken the questions above.
        if resumes && captures::complete_from(pool, id).await? > range.start {
            return Ok(None);
        }
        let mark = InboxMark { edition: span.capture.edition, ..self.mark(id, read, whole_since) };
        Ok(Some(Read { selection, named, history, mark }))
    }

    async fn images(
        &self,
        reader: &Reader<'_>,
        (range, kinds): (&Range<i64>, &[Kind]),
        before: Option<Range<i64>>,
    ) -> Result<History> {
        let (layouts, unread): (Vec<_>, Vec<_>) =
            reader.used(kinds).into_iter().partition(|slots| reader.can_read(slots));
        let mut undecodable = Vec::new();
        if !unread.is_empty() {
            let among = format!("layout_id IN ({})", unread.iter().map(|slots| slots.layout_id).join(", "));
            let condition = all![inbox::within(reader.capture_id, range), among];
            undecodable = inbox::times(&self.context.feed.pool, &condition, MOST_UNITS).await?;
        }
        let truncations = kinds.iter().filter(|kind| kind.entry() == Entry::Truncation);
        let truncations = truncations.map(|kind| (kind.position, kind.at)).sorted().collect_vec();
        let present = Slots::present(self.demand);
        // A truncation is replayed among states, even if there is none.
        let layouts = if layouts.is_empty() && !truncations.is_empty() { vec![&present] } else { layouts };
        let images = (!layouts.is_empty()).then(|| reader.images(&layouts, range, kinds, before));
        Ok(History { truncations, undecodable, ..self.history(images) })
    }

    fn history(&self, images: Option<Images>) -> History {
        let (scan, way) = (self.context.scan, self.demand.way);
        let with_marks = |images: Images| {
            let verdict = !(images.flawed.is_empty() && images.unsent.is_empty());
            (images, Marks { gone: true, seen_at: true, sequence: scan.request.every_state, row_id: false, verdict })
        };
        let images = images.filter(|_| way != Way::Units).map(with_marks);
        History { signed: way == Way::Signed && images.is_some(), images, ..History::default() }
    }

    /// The units of the rows that have these `names`, with those that the request wants read again.
    fn select(&self, names: Vec<Row>) -> (Selection, (Vec<Row>, Option<Revisit>)) {
        let (scan, request) = (self.context.scan, self.context.scan.request);
        let (title, columns) = (request.shape.title(), self.demand.named.iter().copied().cloned().collect());
        let named = match scan.takes_further_units() {
            true => (Vec::new(), Some(Revisit { columns, values: names })),
            false => (names, None),
        };
        let pending = named.0.first().map(|values| Pending::Unit(values.clone()));
        let pending = request.pending.iter().cloned().chain(pending).collect_vec();
        let revisits = request.revisits.iter().chain(&named.1).cloned().collect_vec();
        let scan = &Scan { request: Request { pending: &pending, revisits: &revisits, ..request }, ..scan.clone() };

        let mut select =
            Select::new(format!("the rows of {title} that the log does not give whole, or that are wanted again"));
        Wanted::new(scan, &scan.by).and_given().in_any_spelling().add_to(&mut select, &Predicate::TRUE);
        if select.branches.is_empty() {
            let nothing = Branch::marked_rows(scan, Predicate::FALSE);
            select = Select::of(format!("no row of {title}: the log has all that changed"), nothing);
        }
        let changes = scan.takes_further_units().then(|| {
            let mut changes = Select::new(format!("which unit each row of {title} that the log names is in"));
            let values = (1..=scan.followed_by.len()).map(value_name).collect();
            let given = format!("({}) AS dw_given", given(revisits.len()));
            Wanted::new(scan, &scan.followed_by)
                .values(values, &given, &Predicate::TRUE)
                .add_to(&mut changes, &Predicate::TRUE);
            // A row that no longer exists is in no unit.
            changes.branches.iter_mut().for_each(|branch| branch.instead.clear());
            changes
        });
        (Selection { changes, ..Selection::units(scan, select) }, named)
    }
}
