//! Turning the change table's text back into rows.

use itertools::Itertools;

use super::decoding::{Decoder, FIELD, cut_field, is_domain};
use super::functions::{ANY_PART, NO_NEW_IMAGE, NO_OLD_IMAGE};
use super::installed::Installed;
use super::undecodable::{Trial, has_passed, parses};
use super::upkeep::Survey;
use crate::error::{Error, Result};
use crate::model::shape::{Column, Portability, Storage};
use crate::source::capture::{Images, ImagesByKey, Unknown};
use crate::source::postgres::link::Link;
use crate::source::scan::Scan;
use crate::source::session::{field, instant};
use crate::sql::{Predicate, all, render};

const IS_TRUNCATION: &str = "old_row IS NULL AND new_row IS NULL";

/// The changes that one reader has yet to load.
#[derive(Clone)]
pub struct Unread<'a> {
    pub scan: &'a Scan<'a>,
    pub survey: &'a Survey<'a>,
    /// The columns of which they hold no value that the job can use.
    pub unknown: Vec<&'a Column>,
    pub now: &'a Installed,
    pub earlier: &'a Installed,
    pub earlier_storage: &'a Storage,
    /// Which of the change table's rows they are.
    pub condition: String,
    /// They are read field by field, which is slower, and takes NULL for a value of any domain.
    pub allows_nulls: bool,
}

pub struct Decoded {
    pub images: Images,
    /// None was left out.
    pub is_whole: bool,
    pub is_empty: bool,
}

impl Unread<'_> {
    /// `None` if they can no longer be read as rows of the table.
    pub async fn images(&self, link: &mut Link) -> Result<Option<Decoded>> {
        let (shape, layout) = (self.scan.request.shape, &self.now.layout);
        let reshaped = !layout.has_columns_of(&self.earlier.layout);
        let kinds = format!(
            "SELECT DISTINCT part, {fields}, NULL::xid8,
                    CASE WHEN old_row = {NO_OLD_IMAGE} OR new_row = {NO_NEW_IMAGE} THEN 1 END::bigint, NULL::bigint
               FROM {changes} WHERE {unread} AND NOT ({IS_TRUNCATION})
              UNION ALL
             SELECT NULL, NULL, xid, max(id), (extract(epoch FROM max(at)) * 1e6)::bigint
               FROM {changes} WHERE {unread} AND {IS_TRUNCATION} GROUP BY xid",
            fields = match reshaped {
                true => format!(
                    "(SELECT count(*) FROM regexp_matches(coalesce(nullif(new_row, {NO_NEW_IMAGE}), old_row), {FIELD}, 'g'))"
                ),
                false => "NULL::bigint".to_owned(),
            },
            changes = self.now.table(),
            unread = self.condition,
        );
        let (kinds, truncations): (Vec<_>, Vec<_>) =
            link.run(&kinds).await?.into_iter().partition(|row| row[0].is_some());
        let truncations: Vec<_> =
            truncations.iter().map(|row| Ok::<_, Error>((field(row, 3)?, instant(row, 4)?))).try_collect()?;
        let (mut rearrangements, narrowed) = (Vec::new(), layout.narrowed_since(&self.earlier.layout));
        let mut has_stand_ins = kinds.iter().any(|kind| kind[3].is_some());
        for kind in kinds.iter().filter(|kind| kind[1].as_deref() != Some("0")) {
            let (part, count): (String, _) = (field(kind, 0)?, field(kind, 1).ok());
            let is_new = part != ANY_PART && !self.earlier_storage.files.contains_key(&part);
            let is_known = !is_new || shape.storage.files.contains_key(&part);
            match layout.fields(&self.earlier.layout, &part, is_new, count).filter(|_| is_known) {
                Some(fields) if fields == layout.numbers() => {}
                Some(fields) => rearrangements.push(rearrangement(&part, &fields, &layout.numbers())),
                // There is no telling which field is which column, so the trial is to set these aside.
                None => {
                    let length = count.map(|count| format!("cardinality(f) = {count}"));
                    rearrangements.push(format!("WHEN {} THEN {NO_NEW_IMAGE}", all![format!("part = {part}"), length]));
                    has_stand_ins = true;
                }
            }
        }
        let (changes, image) = (self.changes(!truncations.is_empty()), rearranged(&rearrangements));
        let is_empty = kinds.is_empty() && truncations.is_empty();
        let all = self.select(&changes, &image, &Predicate::TRUE);
        let (truncations, doubtful) = (truncations.into_iter().sorted().collect(), self.unknown().doubtful());
        let mut images = Images { all, truncations, doubtful, ..Images::default() };
        // An enum's label may have been renamed since, or a domain's rule tightened.
        let plain = |column: &Column| column.portability == Portability::BuiltIn && !is_domain(column);
        let certain = kinds.is_empty() || (!reshaped && !has_stand_ins && shape.columns.iter().all(plain));
        let may_round = !kinds.is_empty() && !narrowed.is_empty();
        let (needs_trial, decoder) = (may_round || has_stand_ins, self.decoder());
        let are_plain = rearrangements.is_empty()
            && images.truncations.is_empty()
            && self.survey.installation.computed.is_empty()
            && self.unknown.is_empty()
            && decoder.casts_whole_rows();
        images.by_key = match self.by_key(certain).filter(|_| are_plain && !needs_trial) {
            // It reads even the images that cancel out, and so all that `all` does.
            Some(by_key) if certain || parses(link, &by_key.keys).await? => Some(by_key),
            _ => None,
        };
        if certain || images.by_key.is_some() || (!needs_trial && parses(link, &images.all).await?) {
            return Ok(Some(Decoded { images, is_whole: true, is_empty }));
        }
        // An erasure may have left NULL where a domain allows none.
        if !self.allows_nulls && shape.columns.iter().any(is_domain) {
            return Box::pin(Self { allows_nulls: true, ..self.clone() }.images(link)).await;
        }
        // Everything will be read, so the other images matter only as history.
        if !self.scan.request.every_state {
            return Ok(None);
        }
        let narrowed = narrowed.into_iter().map(|(place, was)| (&shape.columns[place - 1], place, was)).collect();
        let trial =
            Trial { decoder: &decoder, changes: &changes, unread: &self.condition, rearranged: &image, narrowed };
        let Some(findings) = trial.run(link).await? else { return Ok(None) };
        images.all = self.select(&changes, &image, &has_passed().into());
        images.undecodable = findings.states.into_iter().sorted().collect();
        Ok(parses(link, &images.all).await?.then_some(Decoded { images, is_whole: !findings.any, is_empty }))
    }

    fn decoder(&self) -> Decoder<'_> {
        Decoder::new(self.scan, &self.survey.reads, &self.unknown, &self.earlier.layout, self.allows_nulls)
    }

    fn unknown(&self) -> Unknown<'_> {
        let columns = self.unknown.iter().map(|column| (*column, Predicate::TRUE)).collect();
        Unknown { scan: self.scan, image: "dw_row", columns }
    }

    /// It saves netting and ordering, where the source does those. Unless the images `are_sound`, it parses them whole.
    fn by_key(&self, are_sound: bool) -> Option<ImagesByKey> {
        let (scan, key) = (self.scan, &self.scan.by);
        if !scan.request.nets_states() {
            return None;
        }
        let cut = key.iter().map(|column| cut_field(scan.request.shape, column, "image")).collect::<Option<Vec<_>>>();
        let (parsed, values) = match cut.filter(|_| are_sound && scan.request.short_cuts) {
            Some(fields) => {
                let names = (1..=key.len()).map(|place| format!("dw_key_{place}")).collect_vec();
                (fields.iter().zip(&names).map(|(field, name)| format!("{field} AS {name}")).join(", "), names)
            }
            None => {
                let values = key.iter().map(|column| column.of("(dw_row)"));
                (format!("CAST(image AS {}) AS dw_row", scan.from), values.collect())
            }
        };
        let spelling = key.iter().zip(&values).filter_map(|(column, value)| scan.syntax.exact(value, column));
        let keys = render!(
            "
            SELECT {values}, max(at) AS dw_at,
                   CASE WHEN min(id) <> max(id) THEN array_agg(ctid) END AS dw_repeats
              FROM (SELECT {parsed}, ctid, id, at
                      FROM {changes},
                           LATERAL (VALUES (old_row), (new_row)) AS side (image)
                     WHERE {unread} AND image IS NOT NULL AND old_row IS DISTINCT FROM new_row
                    OFFSET 0) AS dw_change
             GROUP BY {groups}",
            values = key.iter().zip(&values).map(|(column, value)| format!("{value} AS {}", column.sql())).join(", "),
            parsed,
            changes = self.now.table(),
            unread = self.condition,
            groups = values.iter().cloned().chain(spelling).join(", "),
        );
        // Planned apart, it goes straight to those rows. Otherwise it might search the array for each change.
        let repeated = render!(
            "
            (SELECT * FROM {changes}
              WHERE ctid = ANY (ARRAY(SELECT unnest(dw_repeats) FROM {keys}))
             OFFSET 0) AS changes",
            changes = self.now.table(),
            keys = ImagesByKey::KEYS,
        );
        Some(ImagesByKey { keys, repeated: self.select(&repeated, "image", &Predicate::TRUE) })
    }

    /// The change table, as a FROM item.
    fn changes(&self, truncated: bool) -> String {
        let changes = self.now.table();
        // What a transaction did before its TRUNCATE is void, and what it did afterwards counts as part of that.
        match truncated {
            false => changes,
            true => render!(
                "
                (SELECT xid, coalesce(emptied.id, change.id) AS id, coalesce(emptied.at, change.at) AS at,
                        part, old_row, new_row
                   FROM {changes} AS change
                   LEFT JOIN (SELECT xid, max(id) AS id, max(at) AS at FROM {changes}
                               WHERE {is_truncation} GROUP BY xid) AS emptied USING (xid)
                  WHERE change.id > coalesce(emptied.id, 0)) AS changes",
                changes,
                is_truncation = IS_TRUNCATION,
            ),
        }
    }

    /// The images of the unread ones among `changes`, as far as they meet `condition`.
    fn select(&self, changes: &str, image: &str, condition: &Predicate) -> String {
        let scan = self.scan;
        // Nested triggers fire out of order, so a transaction's outcome is found by cancelling equal images.
        let (facts, netting) = match scan.request.every_state {
            true => ("sum(sign), max(id), max(at)", "GROUP BY 1, 2\nHAVING sum(sign) <> 0"),
            false => ("sign, id, at", ""),
        };
        // A table with no key may hold equal rows, each of which counts where the warehouse nets the images.
        let has_twins =
            scan.request.every_state && !scan.request.nets_states() && scan.request.shape.keys().next().is_none();
        let (unknown, computed) = (self.unknown(), &self.survey.installation.computed);
        let column = |column: &Column| {
            let own = column.of("dw_row");
            let value = unknown.value(column, &own).or_else(|| computed.get(&column.name).cloned());
            value.map_or(own, |value| format!("({value})::{} AS {}", column.ty, column.sql()))
        };
        render!(
            "
            SELECT {columns},
                   dw_transaction, dw_sign, dw_id, dw_at{doubt}
              FROM (SELECT xid, {image},
                           {facts}
                      FROM {changes},
                           LATERAL (VALUES (old_row, -1), (new_row, 1)) AS side (image, sign)
                     {filter}
                     {netting}) AS dw_change (dw_transaction, dw_image, dw_sign, dw_id, dw_at),
                   {twins}
                   {row}",
            doubt = unknown.doubt_column(),
            columns = match computed.is_empty() && self.unknown.is_empty() {
                true => "dw_row.*".to_owned(),
                false => crate::sql::wrapped(scan.request.shape.columns.iter().map(column)),
            },
            filter = all![self.condition.as_str(), "image IS NOT NULL", condition].clause(),
            twins = if has_twins { "generate_series(1, abs(dw_sign)) AS dw_twin," } else { "" },
            row = self.decoder().row("dw_image"),
            image,
            facts,
            changes,
            netting,
        )
    }
}

/// A branch of a CASE that rewrites an image with the fields `f`. A column that it lacks becomes NULL.
fn rearrangement(part: &str, fields: &[i16], wanted: &[i16]) -> String {
    let value =
        |number| fields.iter().position(|field| field == number).map_or("''".to_owned(), |at| format!("f[{}]", at + 1));
    format!(
        "WHEN part = {part} AND cardinality(f) = {}\nTHEN '(' || array_to_string(ARRAY[{}], ',') || ')'",
        fields.len(),
        wanted.iter().map(value).join(", ")
    )
}

/// `image` with its fields in the table's present order.
fn rearranged(rearrangements: &[String]) -> String {
    match rearrangements {
        [] => "image".to_owned(),
        _ => render!(
            "
                (SELECT CASE {cases}
                             ELSE image END
                   FROM (SELECT array_agg(parts[1]) FROM regexp_matches(image, {field}, 'g') AS parts) AS split (f))",
            cases = rearrangements.join("\n"),
            field = FIELD,
        ),
    }
}
