//! Reading the inbox's text as the table's columns, whichever columns it had when each image was logged.

use std::ops::Range;

use itertools::Itertools;

use super::demand::Demand;
use crate::catalog::inbox::{self, Kind};
use crate::model::inbox::{Entry, Images, Layout, LoggedColumn};
use crate::model::position::MarkedColumn;
use crate::model::shape::Column;
use crate::source::log::Survey;
use crate::source::scan::Scan;
use crate::sql::{Predicate, all, lines, render, wrapped};

pub struct Reader<'a> {
    pub scan: &'a Scan<'a>,
    pub demand: &'a Demand<'a>,
    pub survey: &'a Survey,
    pub capture_id: i32,
    pub layouts: Vec<Slots>,
}

/// Where in the images of one layout each of the demand's columns is, counting from 1.
pub struct Slots {
    pub layout_id: i64,
    of: Vec<Option<usize>>,
}

impl Slots {
    /// The log names columns and does not number them, so a rename is told by the checkpoint's `earlier` columns.
    pub fn new(
        demand: &Demand,
        survey: &Survey,
        earlier: &[MarkedColumn],
        (layout_id, layout): &(i64, Layout),
    ) -> Self {
        let has_names = |columns: Vec<&LoggedColumn>| {
            columns.into_iter().map(|column| &column.name).eq(layout.columns.iter().map(|column| &column.name))
        };
        let is_present = has_names(survey.columns.iter().collect());
        let is_earlier = has_names(earlier.iter().map(|column| &column.logged).collect());
        let slot = |column: &&Column| {
            let is_it = |was: &&MarkedColumn| match column.number {
                Some(_) => was.number == column.number,
                None => was.logged.name == column.name,
            };
            let place = |name: &String| layout.columns.iter().position(|logged| logged.name == *name);
            let was = earlier.iter().find(is_it);
            let (now, then) = (place(&column.name), was.and_then(|was| place(&was.logged.name)));
            let was_anothers = earlier.iter().any(|other| other.logged.name == column.name && !is_it(&other));
            let place = match (is_present, is_earlier) {
                (true, false) => now,
                (false, true) => then,
                _ if was_anothers => None,
                _ => now.or(then),
            }?;
            let logged = &layout.columns[place].ty;
            let is_alike = survey.columns.iter().any(|now| now.name == column.name && now.ty == *logged);
            let has_widened = was.is_some_and(|was| was.logged.ty == *logged && was.ty.widens_to(&column.ty));
            let mask_key = demand.wants.mask_key.as_deref().filter(|_| demand.wants.masked.contains_key(&column.name));
            layout.slot(place, mask_key).filter(|_| is_alike || has_widened)
        };
        Self { layout_id: *layout_id, of: demand.columns.iter().map(slot).collect() }
    }

    /// Those that the stream would give the table's next change. No entry has this id: one without a row has 0.
    pub fn present(demand: &Demand) -> Self {
        Self { layout_id: 1, of: (1..=demand.columns.len()).map(Some).collect() }
    }

    pub fn is_whole(&self) -> bool {
        self.of.iter().all(Option::is_some)
    }
}

impl Reader<'_> {
    fn place(&self, column: &Column) -> usize {
        self.demand.columns.iter().position(|own| *own == column).expect("the demand has what it names")
    }

    /// Those that some of these entries have.
    pub fn used<'s>(&'s self, kinds: &[Kind]) -> Vec<&'s Slots> {
        self.layouts.iter().filter(|slots| kinds.iter().any(|kind| kind.layout_id == slots.layout_id)).collect()
    }

    /// An unknown column takes its present value, which takes knowing the row, and reading that column.
    pub fn can_read(&self, slots: &Slots) -> bool {
        let can_spare = |column| self.scan.request.columns.contains(column) && !self.demand.named.contains(&column);
        self.demand.columns.iter().zip(&slots.of).all(|(column, slot)| slot.is_some() || can_spare(*column))
    }

    /// The text of the column at `place`, as its `wire_type` reads it.
    fn text(&self, slots: &Slots, place: usize) -> String {
        let Some(slot) = slots.of[place] else { return "NULL".to_owned() };
        let (text, scale) = (format!("image[{slot}]"), self.survey.money_scale);
        // The stream prints an amount in cents, whatever its server's currency.
        match self.demand.columns[place].ty.is("money") {
            true => format!("round(translate({text}, '$,', '')::numeric * 1e{}, {scale})::text", 2 - i64::from(scale)),
            false => text,
        }
    }

    fn is_listed(list: &str, slots: impl IntoIterator<Item = usize>) -> String {
        format!("({list} && '{{{}}}') IS TRUE", slots.into_iter().join(","))
    }

    /// The rows of one layout that name their row. A key that the warehouse cannot hold was never loaded.
    fn rows(&self, slots: &Slots, range: &Range<i64>, has_flaws: bool) -> Predicate {
        let named = self.demand.named.iter().filter_map(|column| slots.of[self.place(column)]);
        let is_nameless = has_flaws.then(|| format!("NOT (kind = 'D' AND {})", Self::is_listed("flawed", named)));
        all![inbox::within(self.capture_id, range), format!("layout_id = {}", slots.layout_id), is_nameless]
    }

    /// The places of the columns that `list` has in some of these entries.
    fn listed<'k>(&self, kinds: impl Iterator<Item = &'k Kind> + Clone, list: fn(&Kind) -> &[i16]) -> Vec<usize> {
        let is_listed = |place: &usize| {
            kinds.clone().any(|kind| {
                let slots = self.layouts.iter().find(|slots| slots.layout_id == kind.layout_id);
                slots.and_then(|slots| slots.of[*place]).is_some_and(|slot| list(kind).contains(&(slot as i16)))
            })
        };
        (0..self.demand.columns.len()).filter(is_listed).collect()
    }

    /// The places of the columns that some state lacks because its update left them alone.
    pub fn unsent(&self, kinds: &[Kind]) -> Vec<usize> {
        self.listed(kinds.iter().filter(|kind| kind.entry() != Entry::Departure), |kind| &kind.unsent)
    }

    pub fn flawed(&self, kinds: &[Kind]) -> Vec<usize> {
        self.listed(kinds.iter(), |kind| &kind.flawed)
    }

    /// A SELECT of the distinct values, as text, that name the rows of the images in `range`. With `unsent`, only of the
    /// states that lack one of those columns.
    pub fn names(&self, layouts: &[&Slots], range: &Range<i64>, unsent: Option<&[usize]>, limit: usize) -> String {
        let select = |slots: &&Slots| {
            let places = || self.demand.named.iter().map(|column| self.place(column));
            let slots_of = |places: &[usize]| places.iter().filter_map(|place| slots.of[*place]).collect_vec();
            let lacks = unsent.map(|places| all!["kind <> 'D'", Self::is_listed("unsent", slots_of(places))]);
            let is_sound = format!("NOT {}", Self::is_listed("flawed", slots_of(&places().collect_vec())));
            let values = places().map(|place| self.text(slots, place)).join(", ");
            let filter = all![self.rows(slots, range, false), is_sound, lacks].clause();
            format!("SELECT ARRAY[{values}]::text[] FROM siltline.inbox {filter}")
        };
        format!("SELECT DISTINCT * FROM ({}) AS named LIMIT {limit}", layouts.iter().map(select).join(" UNION ALL "))
    }

    /// The images of `layouts` in `range`, of which `kinds` tell. `earlier` is the range that may be searched before it.
    pub fn images(
        &self,
        layouts: &[&Slots],
        range: &Range<i64>,
        kinds: &[Kind],
        earlier: Option<Range<i64>>,
    ) -> Images {
        let demand = self.demand;
        let is_unknown = |place: &usize| layouts.iter().any(|slots| slots.of[*place].is_none());
        let mut images = Images {
            select: String::new(),
            columns: demand.columns.iter().map(|column| self.scan.request.masks.masked(column)).collect(),
            alias: demand.alias.clone(),
            computed: demand.computed.clone(),
            deleted_when: self.scan.deleted_when.clone(),
            unsent: self.unsent(kinds),
            earlier: None,
            unknown: (0..demand.columns.len()).filter(is_unknown).collect(),
            flawed: self.flawed(kinds),
            meets_rows: false,
            present_from: None,
            pruned: None,
        };
        // What a transaction did before its TRUNCATE is void.
        let truncations = kinds.iter().filter(|kind| kind.entry() == Entry::Truncation);
        let counts =
            truncations.map(|kind| format!("NOT (position = {} AND ordinal < {})", kind.position, kind.ordinal));
        images.select = self.select(&images, layouts, range, &Predicate::all(counts));
        let whole = self.layouts.iter().filter(|slots| slots.is_whole()).collect_vec();
        let earlier = earlier.filter(|_| !images.unsent.is_empty() && !whole.is_empty());
        images.earlier = earlier.map(|range| self.select(&images, &whole, &range, &Predicate::TRUE));
        images
    }

    fn select(&self, images: &Images, layouts: &[&Slots], range: &Range<i64>, condition: &Predicate) -> String {
        let branch = |slots: &&Slots| {
            let value = |(place, column): (usize, &Column)| {
                format!("{}::{} AS {}", self.text(slots, place), column.wire_type(), column.sql())
            };
            let listed = |list, place: &usize| Self::is_listed(list, slots.of[*place]);
            let unsent = images.unsent.iter().map(|at| format!("{} AS {}", listed("unsent", at), Images::unsent(*at)));
            let flawed = images.flawed.iter().map(|at| format!("{} AS {}", listed("flawed", at), Images::flawed(*at)));
            let unknown =
                images.unknown.iter().map(|at| format!("{} AS {}", slots.of[*at].is_none(), Images::unknown(*at)));
            render!(
                "
                SELECT {values},
                       {facts}
                  FROM siltline.inbox
                 {filter}",
                values = wrapped(images.columns.iter().enumerate().map(value)),
                facts = lines(
                    ["kind AS dw_kind, position AS dw_place, ordinal AS dw_ordinal, at AS dw_at".to_owned()]
                        .into_iter()
                        .chain(unsent.chain(flawed).chain(unknown))
                ),
                filter = all![self.rows(slots, range, !images.flawed.is_empty()), condition].clause(),
            )
        };
        // Without the fence, the images would be sorted as text, which takes twice the room.
        layouts.iter().map(branch).join("\n UNION ALL\n") + "\nOFFSET 0"
    }
}
