//! Generated jobs and histories, held to a twin that reads in full and to a plain SQL statement of the job.
//!
//! A seed gives a [`scenario::Scenario`]. [`play`] acts it out and judges each round, and [`campaign`] plays many and
//! shrinks those that go wrong. `scripts/oracle` plays as many as asked.

mod campaign;
mod columns;
mod definition;
mod existing;
mod expected;
mod fault;
mod generate;
mod live;
mod people;
mod plain;
mod play;
mod recipe;
mod scenario;
mod sight;
mod source;
mod stage;
mod star;
mod table;
mod versions;

use campaign::{Campaign, Game};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn play<G: Game>(usually: u64) {
    let first = setting("ORACLE_SEED", 1);
    let campaign = Campaign {
        seeds: first..first + setting("ORACLE_GAMES", usually),
        players: setting("ORACLE_PLAYERS", 3),
        shrinks: setting("ORACLE_SHRINKS", 1),
    };
    let tally = campaign.play::<G>();
    println!("{tally}");
    assert_eq!(tally.wrong(), 0, "{} went wrong", G::NAME);
}

#[test]
fn generated_jobs_load_what_a_full_read_and_plain_sql_give() {
    play::<scenario::Scenario>(200);
}

#[test]
fn generated_stars_end_as_their_rebuild_does() {
    play::<star::Star>(30);
}

#[test]
fn generated_dumps_load_the_history_that_the_database_gives() {
    play::<generate::Dumped>(40);
}
