//! Turning what a stream receives into rows of the inbox. Only the columns that some job reads go further.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::BufMut;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::catalog::captures::Subject;
use crate::catalog::streams::{Headway, Stream};
use crate::model::inbox::{Entry, Layout, LoggedColumn};
use crate::model::mask::{MaskKey, Spelling};
use crate::spec::MASK_KEY;

const MICROS_TO_2000: i64 = 946_684_800_000_000;
const TEXT: u32 = 25;
const SMALLINT: u32 = 21;

/// One value of a row image.
#[derive(Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Null,
    /// As PostgreSQL reads it for the column's `wire_type`: UTF-8, with no NUL.
    Text(&'a [u8]),
    /// The log leaves it out.
    Unsent,
    /// The warehouse cannot hold it. The bytes only tell one such value from another.
    Flawed(&'a [u8]),
}

pub struct Intake {
    tables: HashMap<String, Table>,
    mask_key: Option<MaskKey>,
    /// Readers that come into force once the open transaction has ended, with their revision.
    next: Option<(i64, Vec<Subject>)>,
    open: Option<Transaction>,
    rows: Vec<u8>,
    /// How many bytes of `rows` are of transactions that have ended.
    whole: usize,
    /// How far that is.
    pub headway: Headway,
    /// Layouts that the rows have and the inbox may lack, each with its capture and its id.
    pub layouts: Vec<(i32, i64, Layout)>,
    /// A gap that has yet to be put on record: where it ends, and why it is there.
    pub lost: Option<(i64, &'static str)>,
    /// The source waits to be told how far it may forget.
    pub is_awaited: bool,
}

struct Transaction {
    position: i64,
    xid: Option<u32>,
    at: DateTime<Utc>,
    images: i64,
    /// Some of its rows have been taken away.
    is_spilt: bool,
}

struct Table {
    subject: Subject,
    /// As last described.
    plan: Option<Plan>,
}

struct Plan {
    columns: Arc<[LoggedColumn]>,
    layout_id: i64,
    kept: Vec<usize>,
    /// The columns whose hashes follow those.
    masked: Vec<(usize, Spelling)>,
    /// All that some job reads, which are more if the daemon lacks that job's key.
    watched: Vec<usize>,
    /// An update that changes none of these needs no image of what the row was. `None` if every update does.
    key: Option<Vec<usize>>,
}

impl Plan {
    fn new(subject: &Subject, columns: &Arc<[LoggedColumn]>, mask_key: Option<&MaskKey>) -> (Self, Layout) {
        let wants = || subject.wants.iter();
        let kept = (0..columns.len()).filter(|place| wants().any(|wants| wants.keeps(columns, *place))).collect_vec();
        let place = |name: &String| columns.iter().position(|column| column.name == *name);
        let key = wants().flat_map(|wants| &wants.key).unique().map(place).collect::<Option<_>>();
        let fingerprint = mask_key.map(MaskKey::fingerprint);
        let hashed = |place| wants().filter_map(move |wants| Some((place, wants.hashes(columns, place)?, wants)));
        let (masked, unmet): (Vec<_>, Vec<_>) =
            (0..columns.len()).flat_map(hashed).partition(|(.., wants)| wants.mask_key == fingerprint);
        // Stopping would have the source keep its log, and hold up every other job.
        if !unmet.is_empty() {
            tracing::warn!(
                table = subject.relation,
                "{MASK_KEY} is missing or another, so masked columns are left out"
            );
        }
        let watched = masked.iter().chain(&unmet).map(|(place, ..)| *place).chain(kept.clone()).unique().collect();
        let masked = masked
            .into_iter()
            .map(|(place, spelling, _)| (place, spelling))
            .unique_by(|(place, _)| *place)
            .collect_vec();
        let layout = Layout {
            columns: columns.to_vec(),
            kept: kept.clone(),
            masked: masked.iter().map(|(place, _)| *place).collect(),
            mask_key: fingerprint.filter(|_| !masked.is_empty()),
            is_wanting: !unmet.is_empty(),
            ..Layout::default()
        };
        // An amended layout's id must not come up again.
        let salt = if subject.amendments > 0 { subject.amendments.to_string() } else { String::new() };
        let digest = Sha256::digest(format!("{}{salt}", serde_json::json!(layout)));
        let layout_id = i64::from_be_bytes(*digest.first_chunk().expect("a digest is long"));
        let key = key.filter(|_| !wants().any(|wants| wants.before_images));
        (Self { columns: columns.clone(), layout_id, kept, masked, watched, key }, layout)
    }
}

impl Intake {
    pub fn new(stream: &Stream, mask_key: Option<MaskKey>) -> Self {
        let Stream { position, shift, current_at, .. } = *stream;
        Self {
            tables: HashMap::new(),
            mask_key,
            next: None,
            open: None,
            rows: Vec::new(),
            whole: 0,
            headway: Headway { position, shift, at: Some(current_at), ..Headway::default() },
            layouts: Vec::new(),
            lost: None,
            is_awaited: false,
        }
    }

    pub fn serve(&mut self, revision: i64, subjects: Vec<Subject>) {
        if self.open.is_some() {
            return self.next = Some((revision, subjects));
        }
        let read = subjects.into_iter().filter(|subject| !subject.wants.is_empty());
        self.tables = read.map(|subject| (subject.relation.clone(), Table { subject, plan: None })).collect();
        self.headway.served = revision;
    }

    /// Those that some job reads.
    pub fn relations(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str)
    }

    pub fn reads(&self, relation: &str) -> bool {
        self.tables.contains_key(relation)
    }

    /// The stream is in the log of this `life`, at `place`. With `lost`, it does not go on from where it was, for that reason.
    pub fn join(&mut self, life: &str, place: u64, lost: Option<&'static str>) {
        self.headway.life = Some(life.to_owned());
        if let Some(why) = lost {
            let Headway { position, shift, .. } = &mut self.headway;
            *position = place.cast_signed().max(*position + 1);
            *shift = *position - place.cast_signed();
            self.lost = Some((*position, why));
        }
    }

    /// A transaction that committed `at` begins. Only one that has committed is ever passed on.
    pub fn begin(&mut self, place: u64, xid: Option<u32>, at: DateTime<Utc>) {
        let position = place.cast_signed() + self.headway.shift;
        self.open = Some(Transaction { position, xid, at, images: 0, is_spilt: false });
    }

    /// The stream has come to `place`, which ends any transaction. The log there is as of `at`, or else has no more.
    pub fn reach(&mut self, place: u64, at: Option<DateTime<Utc>>) {
        (self.open, self.whole) = (None, self.rows.len());
        self.headway.position = self.headway.position.max(place.cast_signed() + self.headway.shift);
        self.headway.at = at;
        if let Some((revision, subjects)) = self.next.take() {
            self.serve(revision, subjects);
        }
    }

    /// How far the stream has come, in the log's own terms.
    pub fn place(&self) -> u64 {
        (self.headway.position - self.headway.shift).cast_unsigned()
    }

    pub fn is_in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// A row was `old` and is `new`. Each has a value for every one of `columns`, which is the same `Arc` until they change.
    pub fn change<'v>(
        &mut self,
        relation: &str,
        columns: &Arc<[LoggedColumn]>,
        old: Option<&[Value<'v>]>,
        new: Option<&[Value<'v>]>,
    ) {
        let (Some(table), Some(open)) = (self.tables.get_mut(relation), &mut self.open) else { return };
        let Table { subject, plan } = table;
        plan.take_if(|plan| !Arc::ptr_eq(&plan.columns, columns));
        let plan = plan.get_or_insert_with(|| {
            let (plan, layout) = Plan::new(subject, columns, self.mask_key.as_ref());
            self.layouts.push((subject.id, plan.layout_id, layout));
            plan
        });
        let mut write = |entry, value: &dyn Fn(usize) -> Value<'v>| {
            let hash = |(place, spelling): &(usize, Spelling)| match value(*place) {
                Value::Text(text) => self.mask_key.as_ref().map(|key| key.hash(&spelling.canonical(text))),
                _ => None,
            };
            let hashes = plan.masked.iter().map(hash).collect_vec();
            let masked = plan.masked.iter().zip(&hashes).map(|((place, _), hash)| match (value(*place), hash) {
                (Value::Text(_), hash) => hash.as_ref().map_or(Value::Null, |hash| Value::Text(hash.as_bytes())),
                (other, _) => other,
            });
            let image = plan.kept.iter().map(|place| value(*place)).chain(masked);
            open.write(&mut self.rows, (subject.id, plan.layout_id), entry, image)
        };
        match (old, new) {
            (Some(old), None) => write(Entry::Departure, &|place| old[place]),
            (None, Some(new)) => write(Entry::Arrival, &|place| new[place]),
            (Some(old), Some(new)) => {
                let now = |place: usize| if new[place] == Value::Unsent { old[place] } else { new[place] };
                let is_same = |place: &usize| old[*place] == now(*place);
                let stays = |place: &usize| old[*place] == Value::Unsent || is_same(place);
                if plan.watched.iter().all(is_same) {
                    return;
                }
                if plan.key.as_ref().is_some_and(|key| key.iter().all(stays)) {
                    return write(Entry::Update, &now);
                }
                write(Entry::Departure, &|place| old[place]);
                write(Entry::Arrival, &now);
            }
            (None, None) => {}
        }
    }

    pub fn truncate(&mut self, relation: &str) {
        self.note(relation, Entry::Truncation, None);
    }

    /// The open transaction has changed the table in a way that the log does not spell out. `why` follows "because".
    pub fn interrupt(&mut self, relation: &str, why: &str) {
        self.note(relation, Entry::Break, Some(why));
    }

    pub fn enter_partition(&mut self, relation: &str, partition: &str) {
        self.note(relation, Entry::Partition, Some(partition));
    }

    fn note(&mut self, relation: &str, entry: Entry, text: Option<&str>) {
        if let (Some(table), Some(open)) = (self.tables.get(relation), &mut self.open) {
            let text = text.map(|text| Value::Text(text.as_bytes()));
            open.write(&mut self.rows, (table.subject.id, 0), entry, text.into_iter());
        }
    }

    pub fn buffered_bytes(&self) -> usize {
        self.rows.len()
    }

    pub fn has_whole_rows(&self) -> bool {
        self.whole > 0
    }

    /// Whether all that has been taken, with `take_whole`, would end with a transaction.
    pub fn can_commit(&self) -> bool {
        self.headway.life.is_some() && !self.open.as_ref().is_some_and(|open| open.is_spilt)
    }

    pub fn take_whole(&mut self) -> Vec<u8> {
        let rest = self.rows.split_off(std::mem::take(&mut self.whole));
        std::mem::replace(&mut self.rows, rest)
    }

    /// For a transaction that is too large to hold.
    pub fn spill(&mut self) -> Vec<u8> {
        self.open.iter_mut().for_each(|open| open.is_spilt = true);
        self.whole = 0;
        std::mem::take(&mut self.rows)
    }
}

impl Transaction {
    /// One row of `siltline.inbox`, in `COPY`'s binary format.
    fn write<'a>(
        &mut self,
        out: &mut Vec<u8>,
        (capture_id, layout_id): (i32, i64),
        entry: Entry,
        image: impl Iterator<Item = Value<'a>> + Clone,
    ) {
        self.images += 1;
        out.put_i16(10);
        for number in [self.position, self.images, self.at.timestamp_micros() - MICROS_TO_2000, layout_id] {
            put(out, Some(number.to_be_bytes()));
        }
        put(out, self.xid.map(|xid| i64::from(xid).to_be_bytes()));
        put(out, Some(capture_id.to_be_bytes()));
        put(out, Some([entry as u8]));
        put_array(out, TEXT, image.clone().map(|value| if let Value::Text(text) = value { Some(text) } else { None }));
        for is_meant in [|value| matches!(value, Value::Unsent), |value| matches!(value, Value::Flawed(_))] {
            let places = (1_i16..).zip(image.clone()).filter(|(_, value)| is_meant(*value));
            put_array(out, SMALLINT, places.map(|(place, _)| Some(place.to_be_bytes())));
        }
    }
}

fn put(out: &mut Vec<u8>, field: Option<impl AsRef<[u8]>>) {
    let Some(field) = field else { return out.put_i32(-1) };
    out.put_i32(field.as_ref().len() as i32);
    out.put(field.as_ref());
}

/// An empty array is written as NULL.
fn put_array(out: &mut Vec<u8>, element_type: u32, elements: impl Iterator<Item = Option<impl AsRef<[u8]>>>) {
    let (start, mut count) = (out.len(), 0_u32);
    // Its length in bytes, its dimensions, whether it may hold a NULL, the type, and how many elements, from 1.
    [0, 1, 1, element_type, 0, 1].into_iter().for_each(|word| out.put_u32(word));
    for element in elements {
        put(out, element);
        count += 1;
    }
    if count == 0 {
        out.truncate(start);
        return out.put_i32(-1);
    }
    let length = (out.len() - start - 4) as u32;
    out[start..][..4].copy_from_slice(&length.to_be_bytes());
    out[start + 16..][..4].copy_from_slice(&count.to_be_bytes());
}
