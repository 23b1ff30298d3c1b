//! A dimension, its facts and their summary: what it costs to keep them right.

use std::ops::Deref;

use crate::Bench;
use crate::profile::Profile;
use crate::report::{self, seconds};
use crate::workload::{Workload, digest};

/// The stride that changes 0.1% of the members.
const BACKDATED: i64 = 1000;
const IDLE_RUNS: usize = 51;
/// Versions and sales are spread evenly over the same two years.
const START: &str = "timestamptz '2020-01-01Z'";
const SPAN: &str = "interval '17520 hours'";
const LOOKUP: &str = "lookup: {job: dim, match: {member: id}, at: sold, as: member_key, take: {region: region}}";
/// The sales with the version that each should have, from the source alone.
const EXPECTED: &str = "
    (select sales.*, since, region
       from sales join (select *, lead(since, 1, 'infinity') over (partition by id order by since) as until from t) as t
         on t.id = member and sold >= since and sold < until) as expected";

pub fn stays_right(bench: &Bench) {
    let star = Star::new(bench, bench.rows / 10, 2, bench.rows * 5);
    star.load_facts("facts", LOOKUP);
    star.load_summary("summary", "facts");
    star.load_facts("plain", "");
    star.warehouse.exec("vacuum analyze");
    backdated(bench, &star);
    idle(&star);
}

fn backdated(bench: &Bench, star: &Star) {
    let (mut of_facts, mut of_summary) = (Profile::default(), Profile::default());
    let [both, rebuild] = bench.medians(|round| {
        let moved = star.backdate(round);
        let facts = of_facts.add(star, "facts", star.time_run("facts", &format!("inserted: 0, updated: {moved}")));
        let summary = of_summary.add(star, "summary", star.time_run("summary", ""));
        star.check_facts("facts");
        star.check_summary("summary");

        let [new_facts, new_summary] = ["facts", "summary"].map(|job| format!("{job}_{round}"));
        let rebuild = star.load_facts(&new_facts, LOOKUP) + star.load_summary(&new_summary, &new_facts);
        star.discard(&new_summary);
        star.discard(&new_facts);
        [facts + summary, rebuild]
    });
    let case = format!("0.1% of {} members backdated", star.members);
    report::times(&format!("{case}: facts, summary"), both, "rebuilding both", rebuild);
    of_facts.report("backdated, facts");
    of_summary.report("backdated, summary");
}

fn idle(star: &Star) {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..IDLE_RUNS {
        for (job, times) in ["facts", "plain"].into_iter().zip(&mut times) {
            times.push(seconds(|| assert!(star.run(job).quiet().count("read") <= 1, "{job} read rows again")));
        }
    }
    let [ours, plain] = times.map(|mut times| *times.select_nth_unstable_by(IDLE_RUNS / 2, f64::total_cmp).1);
    report::times("idle run with a dated lookup", ours, "no lookup", plain);
}

/// The members stay and their histories grow, so that a cost of facts × versions would show.
pub fn tenfold(bench: &Bench) {
    let stars = [1, 10].map(|scale| Star::new(bench, bench.rows / 100, 10 * scale, bench.rows / 2 * scale));
    let mut profiles = [Profile::default(), Profile::default()];
    let [small, large] = bench.medians(|round| {
        [0, 1].map(|size| {
            let (star, job) = (&stars[size], format!("facts_{round}"));
            let time = profiles[size].add(star, &job, star.load_facts(&job, LOOKUP));
            star.check_facts(&job);
            star.discard(&job);
            time
        })
    });
    report::times(
        &format!("dated lookup: {} facts, 100 versions a member", stars[1].facts),
        large,
        "a tenth of both",
        small,
    );
    profiles.into_iter().zip(["a tenth", "dated lookup"]).for_each(|(profile, case)| profile.report(case));
}

/// The source's `t` holds the members' dated events, and `sales` the facts.
struct Star {
    data: Workload,
    members: i64,
    facts: i64,
}

impl Star {
    /// Loads the dimension only.
    fn new(bench: &Bench, members: i64, versions: i64, facts: i64) -> Self {
        let version = format!("((n - 1) / {members})");
        let data = Workload::new(
            bench,
            members * versions,
            "id bigint, region text, since timestamptz",
            &format!(
                "1 + n % {members}, 'Zone ' || (n % {members} + {version}) % 997, {START} + {SPAN} * {version} / {versions}"
            ),
        );
        // Sales arrive in order of time, so those of one member lie all over the table.
        data.source.exec(&format!(
            "create table sales as
             select n as id, 1 + n * 7907 % {members} as member, {START} + {SPAN} * (n::float8 / {facts}) as sold,
                    (n % 50000 * 0.01)::numeric(9, 2) as amount
               from generate_series(1, {facts}::bigint) as n;
             alter table sales add primary key (id)"
        ));
        data.source.exec("vacuum analyze sales");
        data.job("dim", "source: {rows: events}, target: {strategy: scd2, key: [id], effective: since}");
        data.time_run("dim", "");
        assert_eq!(digest(&data.warehouse, "id, region, dw_valid_from", "dim"), digest(&data.source, "t.*", "t"));
        data.warehouse.exec("vacuum analyze dim");
        Self { data, members, facts }
    }

    /// Splices a version into the past of other members each round, and counts the sales that fall into it.
    fn backdate(&self, round: i64) -> String {
        let since = format!("{START} + {SPAN} / 4");
        self.source.exec(&format!(
            "insert into t select id, 'Moved {round}', {since} from generate_series({round}, {}, {BACKDATED}) as id",
            self.members
        ));
        self.time_run("dim", "");
        self.source.value(&format!("select count(*) from {EXPECTED} where region = 'Moved {round}'"))
    }

    /// The watermark is an integer, which has no lookback for an idle run to read again.
    fn load_facts(&self, job: &str, steps: &str) -> f64 {
        let read = "source: {table: sales}, extract: {method: watermark, column: id}";
        self.job(job, &format!("{read}, transform: [{steps}], target: {{strategy: append, key: [id]}}"));
        self.time_run(job, &format!("inserted: {}", self.facts))
    }

    fn load_summary(&self, job: &str, facts: &str) -> f64 {
        self.job(
            job,
            &format!(
                "source: {{connection: warehouse, table: {facts}}}, extract: {{method: upstream, regroup: [member]}}, \
                 transform: [aggregate: {{by: [member, region], measures: {{sales: count(*), total: sum(amount)}}}}], \
                 target: {{strategy: scd1, key: [member, region], on_delete: delete}}"
            ),
        );
        self.time_run(job, &format!("read: {}", self.facts))
    }

    fn check_facts(&self, job: &str) {
        let columns = "facts.id, member, sold, amount, facts.region, dim.id, dw_valid_from";
        let loaded =
            digest(&self.warehouse, columns, &format!("{job} as facts left join dim on dim.dw_key = member_key"));
        let expected = digest(&self.source, "id, member, sold, amount, region, member, since", EXPECTED);
        assert_eq!(loaded, expected, "{job} differs from plain SQL");
    }

    fn check_summary(&self, job: &str) {
        let sums = format!("(select member, region, count(*), sum(amount) from {EXPECTED} group by 1, 2) as sums");
        let loaded = digest(&self.warehouse, "member, region, sales, total", job);
        assert_eq!(loaded, digest(&self.source, "sums.*", &sums), "{job} differs from plain SQL");
    }
}

impl Deref for Star {
    type Target = Workload;

    fn deref(&self) -> &Workload {
        &self.data
    }
}
