//! Holds a query at a chosen row for as long as a test likes.

use super::Db;

/// Adds the SQL function `public.gate()` to a database. It returns true, once the gate is open.
pub struct Gate(Db);

impl Gate {
    pub fn closed(db: &Db) -> Self {
        let session = db.session();
        session.exec(
            "create function public.gate() returns boolean language plpgsql as $$
             begin
                 while not pg_try_advisory_xact_lock_shared(7420) loop perform pg_sleep(0.02); end loop;
                 return true;
             end $$;
             select pg_advisory_lock(7420)",
        );
        Self(session)
    }

    pub fn open(&self) {
        self.0.exec("select pg_advisory_unlock(7420)");
    }

    /// Polls until just so many queries stand at the gate.
    #[track_caller]
    pub fn await_waiting(&self, queries: usize) {
        let waiting = "select count(*) from pg_stat_activity
                        where datname = current_database() and wait_event = 'PgSleep'";
        self.0.await_rows(waiting, &[&queries.to_string()]);
    }

    /// The backend of the query that stands at the gate.
    #[track_caller]
    pub fn await_backend(&self) -> String {
        let waiting = "select pid from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
        crate::support::wait_for("a query at the gate", || self.0.rows(waiting).pop())
    }

    /// Polls until a backend has stopped working, though the gate is still closed.
    #[track_caller]
    pub fn await_stopped(&self, backend: &str) {
        self.0.await_rows(&format!("select pid from pg_stat_activity where pid = {backend} and state = 'active'"), &[]);
    }
}
