//! Which of a dependant's columns hold what it took from a table that is being erased, and how to find those rows.

use itertools::Itertools;

use super::purge::{Among, Blanks, Purge};
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::target::Table;
use crate::spec::{Bookkeeping, Job, Missing, Step, Strategy};
use crate::sql::{ColumnType, TableName, find_name};

/// One way in which a job takes from the table.
pub struct Link<'a> {
    theirs: &'a Purge,
    ours: &'a Table,
    kind: Kind,
    /// Each of their columns with ours that has its values: because the two are matched, or because it is taken.
    matched: Vec<(&'a Column, Option<&'a Column>)>,
    taken: Vec<(&'a Column, &'a Column)>,
    /// A step works something out from a value that is erased.
    computes: bool,
    /// The job has been edited since, so only the columns that it has stopped loading still have what was taken so.
    is_former: bool,
}

/// A way to find the dependant's rows.
struct Identity {
    among: Among,
    /// It finds none that took from other rows.
    is_exact: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Source,
    Join,
    /// A row with no member takes the unknown member's values.
    Lookup {
        takes_unknown: bool,
    },
}

/// `loads_it` says whether the job of that name loads the table.
pub fn links<'a>(
    theirs: &'a Purge,
    (job, is_former): (&Job, bool),
    ours: &'a Table,
    loads_it: impl Fn(&str) -> bool,
) -> Vec<Link<'a>> {
    let (shape, is_it) = (&theirs.table.shape, |table: &TableName| table.resembles(&theirs.table.name));
    let column = |name: &str| {
        let renamed = || shape.column(&theirs.table.layout.as_ref()?.successor(name)?, "").ok();
        find_name(name, &shape.columns, |column| &column.name).or_else(renamed)
    };
    let held = |at: usize, name: &str| {
        let last = job.carried(at, name)?;
        let renamed = || ours.shape.column(&ours.layout.as_ref()?.successor(&last)?, "").ok();
        ours.shape.column(&last, "").ok().or_else(renamed)
    };
    let link = |kind, at: usize, on: Vec<(&str, &str)>, after: usize, take: Vec<(&str, &str)>| {
        let take = take.into_iter().filter_map(|(name, own)| Some((column(name)?, own))).collect_vec();

        Link {
            theirs,
            ours,
            kind,
            is_former,
            matched: on.into_iter().filter_map(|(name, own)| Some((column(name)?, held(at, own)))).collect(),
            computes: !is_former
                && take
                    .iter()
                    .any(|(column, own)| theirs.is_personal(column) && job.computes_from(after, own).is_some()),
            taken: take.into_iter().filter_map(|(column, own)| Some((column, held(after, own)?))).collect(),
        }
    };
    let mut links = Vec::new();
    if job.warehouse_source().is_some_and(is_it) {
        // A column of the same name that is not read from there is the job's own, as its bookkeeping is.
        let known = ours.layout.iter().flat_map(|layout| &layout.columns).flat_map(|known| known.source_names.last());
        let once = theirs
            .table
            .layout
            .iter()
            .flat_map(|layout| &layout.columns)
            .flat_map(|known| known.source_names.iter().chain([&known.name]));
        let known = known.chain(once.filter(|name| held(0, name).is_some_and(|own| !ours.is_loaded(own))));
        let is_used = |column: &&Column| job.transform.iter().any(|step| step.uses(&column.name));
        let is_book = |column: &&Column| {
            Bookkeeping::ALL.iter().any(|book| ours.book(*book).is_some_and(|own| own.name == column.name))
        };
        let read = known
            .chain(shape.columns.iter().filter(is_used).filter(|column| !is_book(column)).map(|column| &column.name));
        links.push(link(Kind::Source, 0, Vec::new(), 0, read.unique().map(|name| (&**name, &**name)).collect()));
    }
    for (at, step) in job.transform.iter().enumerate() {
        let (kind, on, take, key) = match step {
            Step::Join(join) if is_it(&join.table) => (Kind::Join, &join.on, &join.take, None),
            Step::Lookup(lookup) if loads_it(&lookup.job) => {
                let takes_unknown = !matches!(lookup.missing, Some(Missing::Fail | Missing::Reject));
                let key = theirs.table.book(Bookkeeping::Key).map(|key| (&*key.name, &*lookup.output));
                (Kind::Lookup { takes_unknown }, &lookup.on, &lookup.take, key)
            }
            _ => continue,
        };
        let unnamed =
            theirs.table.slice_columns().filter(|column| key.is_some() && !on.values().contains(&column.name));
        let on =
            on.iter().map(|(own, name)| (&**name, &**own)).chain(unnamed.map(|column| (&*column.name, &*column.name)));
        links.push(link(
            kind,
            at,
            on.collect(),
            at + 1,
            take.iter().map(|(name, own)| (&**name, &**own)).chain(key).collect(),
        ));
    }
    links
}

impl Purge {
    fn erases(&self, column: &Column) -> bool {
        self.blanks.is_none() || self.blanked(&column.name).is_some()
    }

    /// A surrogate key tells nothing once its member is gone.
    fn is_personal(&self, column: &Column) -> bool {
        let known = self.table.layout.as_ref().and_then(|layout| layout.column(&column.name));
        let is_surrogate =
            self.table.book(Bookkeeping::Key) == Some(column) || known.is_some_and(|it| it.keys_of.is_some());
        self.erases(column) && !is_surrogate
    }
}

/// How the rows of a dependant are found.
#[derive(PartialEq)]
pub enum Rows {
    Among(Among),
    /// Only by the values themselves: those in this column of theirs that no other row has there.
    ByValue {
        ours: Column,
        theirs: Column,
    },
}

impl Link<'_> {
    fn counterpart(&self, theirs: &Column) -> Option<Column> {
        let matched = self.matched.iter().filter_map(|(theirs, ours)| Some((*theirs, (*ours)?)));
        // A hash is not the value that it was made from.
        let copies = self.taken.iter().copied().filter(|(_, ours)| !self.ours.is_masked(ours));
        matched.chain(copies).find(|(own, _)| own.name == theirs.name).map(|(_, ours)| ours.clone())
    }

    fn through(&self, among: Among) -> Option<Among> {
        let ours = among.ours.iter().map(|column| self.counterpart(column)).collect::<Option<Vec<_>>>()?;
        (!ours.is_empty()).then_some(Among { ours, ..among })
    }

    /// By what names the erased rows, and by their surrogate keys. The first finds rows that the table no longer has.
    fn identities(&self) -> Vec<Identity> {
        let (table, of_rows) = (&self.theirs.table, |columns: &[Column]| Among::same(columns, self.theirs.rows()));
        let key = table.slice_columns().chain(&table.key).filter(|_| !table.key.is_empty()).cloned().collect_vec();
        let matched = self.matched.iter().map(|(theirs, _)| (*theirs).clone()).collect_vec();
        let found = |among, is_exact| Some(Identity { among: self.through(among)?, is_exact });
        let by_name = [
            table.slice.is_empty().then(|| found(self.theirs.among.clone(), true)),
            Some(found(of_rows(&key), self.theirs.is_by_key())),
            (self.kind == Kind::Join && table.slice.is_empty()).then(|| found(of_rows(&matched), false)),
        ];
        let by_name = by_name.into_iter().flatten().flatten().next();
        let by_surrogate = table.book(Bookkeeping::Key).filter(|_| by_name.is_none() || self.theirs.blanks.is_none());
        let by_surrogate =
            by_surrogate.and_then(|key| found(of_rows(std::slice::from_ref(key)), self.theirs.is_by_key()));
        by_name
            .into_iter()
            .chain(by_surrogate)
            .dedup_by(|first, second| first.among.ours == second.among.ours)
            .collect()
    }

    /// The taken columns that lose their values.
    fn erased(&self) -> impl Iterator<Item = (&Column, &Column)> {
        let is_wanted = |ours: &Column| !self.is_former || !self.ours.is_loaded(ours);
        self.taken.iter().copied().filter(move |(theirs, ours)| self.theirs.erases(theirs) && is_wanted(ours))
    }

    /// What our copy of `theirs` gets. `unknown` gives the unknown member's value in a column, if there is such a member.
    fn blank(&self, theirs: &Column, unknown: &impl Fn(&Column) -> Option<String>) -> Option<String> {
        match (self.theirs.blanked(&theirs.name), self.kind) {
            (Some((_, value)), _) => value.clone(),
            (None, Kind::Lookup { takes_unknown }) => {
                unknown(theirs).filter(|_| takes_unknown || self.theirs.table.book(Bookkeeping::Key) == Some(theirs))
            }
            (None, _) => None,
        }
    }

    /// Where `among` also finds what was taken from other rows, each column is erased where it has the erased value.
    fn by_column(&self, among: &Among, unknown: &impl Fn(&Column) -> Option<String>) -> Vec<(Rows, Option<Blanks>)> {
        let purges = self.erased().sorted_by_key(|(_, ours)| among.ours.contains(ours)).flat_map(|(theirs, ours)| {
            self.ours.with_previous(ours, self.blank(theirs, unknown)).into_iter().map(move |(ours, value)| {
                let mut among = among.clone();
                let is_like = |is: fn(&ColumnType) -> bool| is(&ours.ty) && is(&theirs.ty);
                let compares = ours.ty == theirs.ty && ours.ty.compares_exactly()
                    || is_like(ColumnType::is_text)
                    || is_like(ColumnType::is_number);
                if compares && !among.ours.contains(&ours) {
                    among.ours.push(ours.clone());
                    among.theirs.push(theirs.clone());
                }
                (Rows::Among(among), Some(vec![(ours, value)]))
            })
        });
        purges.collect()
    }

    fn goes_whole(&self) -> bool {
        self.kind == Kind::Source && self.theirs.blanks.is_none()
    }

    /// Whether a row may hold a value that it took while it was matched with another.
    fn may_stray(&self) -> bool {
        let role = |column: &Column| self.ours.role_of(column);
        let has_history = self.ours.is_versioned() || self.ours.spec.strategy == Strategy::Scd3;
        let forgets = |column: &Column| has_history && !matches!(role(column), Some(Role::Key | Role::Tracked));
        let keeps_first =
            self.taken.iter().any(|(theirs, ours)| self.theirs.erases(theirs) && role(ours) == Some(Role::Fixed));
        let can_move = |Identity { among, .. }: &Identity| {
            among.ours.iter().any(|column| forgets(column) || keeps_first && role(column) != Some(Role::Key))
        };
        self.identities().first().is_some_and(can_move)
    }

    /// The old values of `scd3`, in the rows that were matched with an erased one before their last change.
    fn former(&self, among: &Among, blanks: &Blanks) -> Vec<(Rows, Option<Blanks>)> {
        let earlier = |column: &Column| self.ours.with_previous(column, None).into_iter().map(|(column, _)| column);
        let olds =
            blanks.iter().flat_map(|(column, _)| earlier(column).skip(1)).map(|column| (column, None)).collect_vec();
        let spellings = among.ours.iter().map(|column| earlier(column).collect_vec()).multi_cartesian_product().skip(1);
        let purge = |ours| (Rows::Among(Among { ours, ..among.clone() }), Some(olds.clone()));
        spellings.filter(|_| !olds.is_empty()).map(purge).collect()
    }

    /// What to do to the dependant.
    pub fn purges(&self, unknown: &impl Fn(&Column) -> Option<String>) -> Vec<(Rows, Option<Blanks>)> {
        let identities = self.identities();
        let blank = |(theirs, ours)| self.ours.with_previous(ours, self.blank(theirs, unknown));
        let blanks: Blanks = self.erased().flat_map(blank).collect();
        let exact = identities.first().filter(|first| first.is_exact);
        let mut purges = exact.map(|first| self.former(&first.among, &blanks)).unwrap_or_default();
        for Identity { among, is_exact } in &identities {
            match () {
                () if self.goes_whole() => purges.extend((!self.is_former).then(|| (Rows::Among(among.clone()), None))),
                () if blanks.is_empty() => {}
                () if *is_exact => purges.push((Rows::Among(among.clone()), Some(blanks.clone()))),
                () => purges.extend(self.by_column(among, unknown)),
            }
        }
        if !identities.is_empty() && !self.may_stray() || !self.theirs.exists {
            return purges;
        }
        // Without history, a value that only the erased rows have now may once have been another's.
        let table = &self.theirs.table;
        let is_telling = |(theirs, ours): &(&Column, &Column)| {
            let is_unique =
                table.shape.indexes.iter().any(|index| index.unique && index.columns == [theirs.name.clone()]);
            let has_history = table.is_versioned() && matches!(table.role_of(theirs), Some(Role::Key | Role::Tracked));
            let is_group = self.kind == Kind::Source && self.ours.key.contains(ours);
            theirs.ty.is_text() && (has_history || is_unique || is_group)
        };
        let by_value = |(theirs, ours): (&Column, &Column)| {
            let rows = Rows::ByValue { ours: ours.clone(), theirs: theirs.clone() };
            (rows, Some(self.ours.with_previous(ours, None)))
        };
        purges.into_iter().chain(self.erased().filter(is_telling).map(by_value)).collect()
    }

    /// Whether the dependant may hold erased values after those.
    pub fn may_miss(&self) -> bool {
        let table = &self.theirs.table;
        let has_own_copy = self.matched.iter().any(|(theirs, ours)| {
            ours.is_some() && self.theirs.erases(theirs) && !table.slice_columns().contains(theirs)
        });
        let takes_any = self.erased().any(|(theirs, _)| self.theirs.is_personal(theirs));
        // What goes by the erased rows misses those that the table and its undo no longer have.
        let is_sure = |first: &Identity| {
            let has_all_rows =
                self.theirs.exists && (table.is_versioned() || first.is_exact && !table.spec.removes_rows());
            first.among.rows == self.theirs.among.rows || has_all_rows
        };
        let is_found = self.identities().first().is_some_and(is_sure);
        has_own_copy
            || takes_any && (!is_found || self.may_stray())
            || self.computes && !(is_found && self.goes_whole())
    }
}

impl Table {
    fn role_of(&self, column: &Column) -> Option<Role> {
        self.layout.as_ref()?.column(&column.name)?.role
    }

    fn is_loaded(&self, column: &Column) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.column(&column.name).is_some())
    }

    /// `column` with `value`, and NULL for the column in which `scd3` keeps, or once kept, its old value.
    pub fn with_previous(&self, column: &Column, value: Option<String>) -> Blanks {
        let previous = self.shape.column(&format!("previous_{}", column.name), "").ok();
        let previous = previous.filter(|previous| !self.is_loaded(previous)).map(|previous| (previous.clone(), None));
        [(column.clone(), value)].into_iter().chain(previous).collect()
    }
}
