//! Resolving a job against its source, its target and the tables that its steps name.

use itertools::Itertools;
use sqlx::PgConnection;

use super::masks::{self, Resolved};
use crate::catalog::{self, journal::Head, targets::TargetState};
use crate::error::{Code, Error, Result};
use crate::introspect;
use crate::model::batch::{GONE, ROW_ID, SEEN_AT, SEQUENCE, VERDICT};
use crate::model::checkpoint::Definition;
use crate::model::layout::{Layout, SourceId};
use crate::model::mask::MaskKey;
use crate::model::shape::{Column, Shape};
use crate::model::short_cuts::ShortCuts;
use crate::model::store::Store;
use crate::model::unit::ReadUnit;
use crate::plan::target::{Fit, Found, Origin, Table};
use crate::plan::transform::{Context, Dimension};
use crate::plan::{self, Design, Lineage, Output};
use crate::source::Extractor;
use crate::spec::{Bookkeeping, Cleanup, Job, Method, Missing, Relation, Rows, Slice, Step};
use crate::sql::{TableName, cut_name, find_name};
use crate::warehouse::lock::{self, Intent};
use crate::warehouse::{self, citus, probe, slices, survey};

pub struct Prepared {
    pub design: Design,
    pub found: Found,
    /// As the last run left it.
    pub state: TargetState,
    pub definition: Definition,
    pub unit: ReadUnit,
    /// The targets of the jobs that it depends on.
    pub heads: Vec<Head>,
    /// What earlier runs wrote is gone from the target.
    pub starts_afresh: bool,
    /// See `Checkpoint::warehouse_uptime`.
    pub warehouse_uptime: Option<String>,
    /// The source's columns that the last run did not mask.
    pub newly_masked: Vec<String>,
}

/// What a job reads, as its source describes it.
pub struct Shapes {
    source: Shape,
    log: Option<Shape>,
    pub mask_key: Option<MaskKey>,
}

pub async fn describe(extractor: &mut dyn Extractor, job: &Job) -> Result<Shapes> {
    let source = extractor.describe(job.source.relation()).await?;
    let log = match job.extract.checked()? {
        Method::LogTable(log) => Some(extractor.describe(Relation::Log(log.table)).await?),
        _ => None,
    };
    Ok(Shapes { source, log, mask_key: extractor.mask_key().cloned() })
}

/// Locks what a run of `job` takes keys from, and its target with these intents.
pub async fn lock(conn: &mut PgConnection, job: &Job, intents: &[Intent]) -> Result<()> {
    let mut dimensions = Vec::new();
    for (field, lookup) in job.lookups() {
        let table = dimension_job(conn, &lookup.job, &field).await?.target.table;
        dimensions.push((table, if lookup.missing == Some(Missing::Infer) { Intent::Write } else { Intent::TakeKeys }));
    }
    let wanted = dimensions
        .iter()
        .map(|(table, intent)| (table, *intent))
        .chain(intents.iter().map(|intent| (&job.target.table, *intent)));
    lock::take(conn, &wanted.collect_vec()).await?;
    if job.target.distribute_by.is_some() {
        citus::await_commits(conn).await?;
    }
    Ok(())
}

/// `Code::Conflict` means that another job has yet to create a table which this one needs.
pub async fn prepare(
    conn: &mut PgConnection,
    (name, job): (&str, &Job),
    Shapes { source, log, mask_key }: &Shapes,
    short_cuts: ShortCuts,
    writes: bool,
) -> Result<Prepared> {
    let (mut found, mut state) = survey::target(conn, name, &job.target).await?;
    slices::check(conn, &job.target, &found).await?;
    if writes {
        enrol(conn, &job.target.slice, &mut found).await?;
    }
    let (definition, last) = (Definition::of(job), state.checkpoint.as_ref());
    let edited = last.is_none_or(|last| definition.edited_since(last.definition.as_ref()).is_some());
    let excluded = Layout::exclusions(found.layout.as_ref(), &job.source.exclude, source);
    let mut job = found.layout.as_ref().map_or_else(|| job.clone(), |layout| layout.follow_source(job, source));
    let starts_afresh = starts_afresh(&found, &state);
    let fingerprint = mask_key.as_ref().map(MaskKey::fingerprint);
    let resolved = masks::resolve(&job, (source, fingerprint), found.layout.as_ref(), !starts_afresh)?;
    let source = &resolved.masks.masked_shape(source);

    let (mut context, read) = (Context::default(), read_columns(&job, source)?);
    resolved.refuse_lifted(&read)?;
    for column in read {
        let landing = survey::landing_type(conn, &column).await?;
        context.read.push((column, landing));
    }
    probe::deleted_when(conn, &job, source).await?;
    find_step_tables(conn, &mut job, &mut context).await?;
    let mut outputs = probe::outputs(conn, &job, &mut context).await?;
    let heads = find_heads(conn, &job, source, &context).await?;
    for output in outputs.iter_mut().filter(|output| output.keys_of.is_none()) {
        output.keys_of = copied_keys(output, (&job, source, &context), &heads).filter(|owner| owner != name);
    }
    if let Some(Output { column, .. }) = outputs.iter().find(|output| plan::is_system_name(&output.column.name)) {
        let fault = format!("no table can have a column named `{}`", column.name);
        return Err(Error::invalid_job("transform", fault).hint("Give it another name with a `rename` step."));
    }
    if let Some(layout) = &found.layout {
        let columns = outputs.iter().map(|output| output.column.clone()).collect_vec();
        layout.follow_outputs(&mut job.target, source, &columns);
        if let Some((was, now)) = layout
            .renamed_exclusion(&excluded, &outputs.iter().filter_map(Output::source).collect_vec())
            .filter(|_| !edited && source.columns.iter().all(|column| column.number.is_none()))
        {
            return Err(Error::invalid_job(
                "source.exclude",
                format!("`{was}` is gone and `{now}` is new, so it may have been renamed"),
            )
            .hint(format!("Exclude `{now}` too, or take `{was}` out of `source.exclude`.")));
        }
    }
    let Resolved { masks, traced: traced_masks, new: newly_masked, .. } = resolved;
    let origin = Origin { source: SourceId::of(source), excluded, masks, traced_masks, newly_masked };
    let fit = Fit::new(&job, &outputs, &found, &origin, edited)?;
    let Origin { masks, newly_masked, .. } = origin;
    if !fit.rewrites.is_empty() {
        warehouse::execute(conn, &plan::masking::create_hashes()).await?;
    }
    if let Some(last) = state.checkpoint.as_mut().filter(|_| !(newly_masked.is_empty() && fit.rewrites.is_empty())) {
        (last.void, last.indexed_by) = (Some("a column was masked".to_owned()), None);
    }
    if let Some((last, name)) = state.checkpoint.as_mut().zip(fit.swapped.as_ref()) {
        last.void = Some(format!("the source's column `{name}` was swapped for another"));
    }
    let last = state.checkpoint.as_ref();
    probe::assertions(conn, &job, &fit.table).await?;
    if edited || job.target.distribute_by.is_some() {
        survey::check_distribution(conn, &job.target, &found).await?;
    }
    let is_new_to_target = edited || last.is_none_or(|last| last.target.id != fit.table.shape.storage.id);
    if is_new_to_target && fit.exists {
        refuse_overlap(conn, name, &found.name).await?;
    }

    let may_have_events = (edited || job.source.rows == Rows::Events) && !starts_afresh;
    let mut design = Design {
        events: if may_have_events { introspect::table(conn, &Store::Events.table(found.id)).await? } else { None },
        indexed_by: last.filter(|_| !edited && !starts_afresh).and_then(|last| last.indexed_by.clone()),
        may_be_replicated: !fit.exists && survey::may_replicate(conn).await?,
        unidentified: survey::unidentified(conn, &found).await?,
        source: source.clone(),
        log: log.clone(),
        target_rows: found.rows,
        sequence: found.sequence.clone(),
        job,
        masks,
        context,
        outputs,
        fit,
        short_cuts,
        is_new_to_target,
    };
    masks::check(conn, name, &design, &found, &newly_masked).await?;
    plan::erasure::edits::uphold(&mut design, last.and_then(|last| last.definition.as_ref()))?;
    let deletes_log = design.job.extract.cleanup == Some(Cleanup::Delete);
    let warehouse_uptime = if deletes_log { Some(survey::uptime(conn).await?) } else { None };
    Ok(Prepared {
        unit: plan::read_unit(&design)?,
        design,
        found,
        state,
        definition,
        heads,
        starts_afresh,
        warehouse_uptime,
        newly_masked,
    })
}

/// Brings the catalog up to date with the table and the slice that the job now names.
async fn enrol(conn: &mut PgConnection, slice: &Slice, found: &mut Found) -> Result<()> {
    let (table, occupancy) = (&found.name, &found.occupancy);
    if found.has_moved {
        catalog::targets::rename(conn, found.id, table).await?;
    }
    if let Some(former) = &occupancy.former_slice {
        catalog::targets::reslice(conn, table, former, slice).await?;
    } else if let Some(heir) = occupancy.heir.as_ref().filter(|heir| found.lacks_columns_of(heir)) {
        catalog::targets::reslice(conn, table, &Slice::default(), heir).await?;
    }
    if found.id == 0 {
        found.id = catalog::targets::register(conn, table, slice).await?;
    }
    if found.journal.id == 0 {
        found.journal.id = found.id;
    }
    Ok(())
}

/// Only its rows can tell. A table with another oid may be the same one, restored from a dump.
pub fn starts_afresh(found: &Found, state: &TargetState) -> bool {
    found.shape.is_none() || (found.rows == 0 && state.checkpoint.as_ref().is_none_or(|last| last.target_has_rows))
}

async fn refuse_overlap(conn: &mut PgConnection, name: &str, table: &TableName) -> Result<()> {
    let Some((job, other)) = catalog::targets::overlapping(conn, table, name).await? else { return Ok(()) };
    Err(Error::invalid_job("target.table", format!("job `{job}` loads {other}, which shares its rows with {table}"))
        .hint("A partitioned table and its partitions are one target. Load into another table."))
}

/// Whether a column of another job's target is left out unasked: it is bookkeeping that this job's own would collide with.
fn is_superseded(job: &Job, column: &Column) -> bool {
    let (target, name) = (&job.target, &column.name);
    let is_flag = target.calls_for(Bookkeeping::Key) && ["dw_deleted", "dw_inferred"].contains(&name.as_str());
    let is_own = Bookkeeping::ALL.into_iter().any(|book| target.name_of(book).as_ref() == Some(name));
    let is_wanted = || {
        let steps = serde_json::json!([job.transform, job.checks, target.key, job.extract.regroup]).to_string();
        job.source.columns.is_some() || steps.to_lowercase().contains(&name.to_lowercase())
    };
    job.upstream().is_some() && (is_own || is_flag) && !is_wanted()
}

fn read_columns(job: &Job, shape: &Shape) -> Result<Vec<Column>> {
    let spec = &job.source;
    let listed = |(at, name): (usize, &String)| shape.column(name, &format!("source.columns[{at}]"));
    let wanted: Vec<&Column> = match &spec.columns {
        Some(names) => names.iter().enumerate().map(listed).try_collect()?,
        None => shape.columns.iter().collect(),
    };
    let excluded =
        spec.exclude.iter().filter_map(|name| find_name(name, &shape.columns, |column| &column.name)).collect_vec();
    let read = wanted
        .into_iter()
        .filter(|column| !excluded.contains(column) && !is_superseded(job, column))
        .unique_by(|column| &column.name)
        .cloned()
        .collect_vec();
    if let Some(column) =
        read.iter().find(|column| [GONE, SEEN_AT, SEQUENCE, ROW_ID, VERDICT].contains(&column.name.as_str()))
    {
        return Err(Error::invalid_job(
            "source",
            format!("the column `{}` collides with a bookkeeping column", column.name),
        )
        .hint("Leave it out with `source.exclude`, or give it another name in `source.query`."));
    }
    if let Some(column) = read.iter().find(|column| job.target.slice.get(&column.name).is_some()) {
        return Err(Error::invalid_job("target.slice", format!("the source has a column `{}` too", column.name))
            .hint("Leave it out with `source.exclude`, or give the slice's column another name."));
    }
    let are_alike = |[first, second]: &[&Column; 2]| cut_name(&first.name) == cut_name(&second.name);
    if let Some([first, second]) = read.iter().array_combinations().find(are_alike) {
        let message =
            format!("`{}` and `{}` are alike in the 63 bytes that PostgreSQL keeps of a name", first.name, second.name);
        return Err(Error::invalid_job("source", message)
            .hint("Leave one out with `source.exclude`, or give it another name in `source.query`."));
    }
    if read.is_empty() {
        return Err(Error::invalid_job("source", format!("no column of {} is left to read", shape.title())));
    }
    Ok(read)
}

async fn find_step_tables(conn: &mut PgConnection, job: &mut Job, context: &mut Context) -> Result<()> {
    for (at, step) in job.transform.iter_mut().enumerate() {
        let field = step.field(at);
        match step {
            Step::Join(join) => match introspect::table(conn, &join.table).await? {
                Some(shape) => drop(context.joined.insert(at, shape)),
                None => return Err(missing_join(conn, &join.table, &field).await?),
            },
            Step::Lookup(lookup) => {
                let dimension = dimension_job(conn, &lookup.job, &field).await?;
                let (found, _) = survey::target(conn, &lookup.job, &dimension.target).await?;
                let shape = found.shape.as_ref().ok_or_else(|| not_loaded_yet(&found.name, &lookup.job, &field))?;
                let table = Table::loaded(&dimension.target, &found, shape).map_err(|error| {
                    Error::invalid_job(&field, format!("`{}` does not fit its table: {error}", lookup.job))
                        .hint(format!("Run `{}` first.", lookup.job))
                })?;
                let dimension = Dimension::new(&table, dimension.extract.zone(), lookup, &job.target.slice);
                context.dimensions.insert(at, dimension);
            }
            _ => {}
        }
    }
    Ok(())
}

async fn find_heads(conn: &mut PgConnection, job: &Job, source: &Shape, context: &Context) -> Result<Vec<Head>> {
    let dimensions = context.dimensions.values().map(|dimension| &dimension.table.shape);
    let others = context.joined.values().chain(dimensions).chain(context.consulted.iter().map(|(_, shape)| shape));
    let tables = others.chain(job.warehouse_source().map(|_| source)).filter_map(|shape| shape.name.as_ref());
    let queried = job.queried_tables().collect_vec();
    catalog::journal::heads(conn, &tables.chain(&queried).collect_vec(), &job.named_jobs().collect_vec()).await
}

/// The job whose surrogate keys `output` has, if it copies them from a table that is joined or read.
fn copied_keys(output: &Output, (job, source, context): (&Job, &Shape, &Context), heads: &[Head]) -> Option<String> {
    let (shape, name) = match &output.lineage {
        Lineage::Source(name) => (job.warehouse_source().map(|_| source)?, name),
        Lineage::Slice(_) => return None,
        Lineage::Step(at, made) => {
            let Step::Join(join) = &job.transform[*at] else { return None };
            (&context.joined[at], join.take.iter().find(|(_, new)| new.to_lowercase() == made.to_lowercase())?.0)
        }
    };
    let head = heads.iter().find(|head| shape.name.as_ref().is_some_and(|table| head.is(table)))?;
    let surrogate = head.definition.target.name_of(Bookkeeping::Key);
    if surrogate.is_some_and(|key| key.to_lowercase() == name.to_lowercase()) {
        return Some(head.job.clone());
    }
    find_name(name, &head.layout.as_ref()?.columns, |known| &known.name)?.keys_of.clone()
}

async fn dimension_job(conn: &mut PgConnection, name: &str, field: &str) -> Result<Job> {
    let job = catalog::jobs::definition(conn, name).await?;
    job.ok_or_else(|| Error::invalid_job(field, format!("there is no job `{name}`")))
}

async fn missing_join(conn: &mut PgConnection, table: &TableName, field: &str) -> Result<Error> {
    let jobs = catalog::jobs::definitions(conn).await?;
    if let Some((name, _)) = jobs.iter().find(|(_, job)| job.target.table.resembles(table)) {
        return Ok(not_loaded_yet(table, name, field));
    }
    let names = introspect::tables(conn).await?.into_iter().map(|found| found.name.to_string()).collect_vec();
    Ok(Error::invalid_job(field, format!("the warehouse has no table {table}"))
        .hint("A `join` reads the warehouse. Load the table with a job of its own, and name that job in `after`.")
        .suggest(&table.to_string(), names.iter().map(String::as_str)))
}

fn not_loaded_yet(table: &TableName, job: &str, field: &str) -> Error {
    Error::new(Code::Conflict, format!("{table} does not exist yet")).at(field).hint(format!("Run `{job}` first."))
}
