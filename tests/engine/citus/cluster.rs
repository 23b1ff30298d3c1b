//! A fresh database on each node of the Citus cluster that `SILTLINE_TEST_CITUS_URL` names.

use std::sync::{Mutex, PoisonError};

use url::Url;

use crate::support::Db;

pub struct Nodes {
    workers: Vec<Db>,
    database: String,
}

impl Nodes {
    /// Gives the coordinator's database too, which is dropped with its value.
    pub fn create() -> (Self, Db) {
        // Adding a node rewrites its roles, which all of its databases share.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let url = std::env::var("SILTLINE_TEST_CITUS_URL").expect("SILTLINE_TEST_CITUS_URL names no coordinator");
        let coordinator = Db::create(&url);
        coordinator.exec("create extension citus");
        // A connection per shard, as under load: small tables would get by with one per worker, which hides faults.
        coordinator
            .exec(&format!("alter database {} set citus.force_max_query_parallelization = on", coordinator.name()));
        // For the tests' own queries.
        coordinator.exec("set citus.enable_repartition_joins = on");
        let mut nodes = Self { workers: Vec::new(), database: coordinator.name().to_owned() };
        for node in Db::connect(&url).rows("select nodename, nodeport, groupid from pg_dist_node order by groupid") {
            let [host, port, group] = node.split('|').collect::<Vec<_>>()[..] else { panic!("{node}") };
            if group == "0" {
                coordinator.exec(&format!("select citus_set_coordinator_host('{host}', {port})"));
                continue;
            }
            let mut address = Url::parse(&url).unwrap();
            address.set_host(Some(host)).unwrap();
            address.set_port(port.parse().ok()).unwrap();
            nodes.workers.push(Db::connect(address.as_str()));
            nodes.workers.last().unwrap().exec(&format!("create database {}", nodes.database));
            nodes.worker(nodes.workers.len() - 1).exec("create extension citus");
            coordinator.exec(&format!("select citus_add_node('{host}', {port})"));
        }
        (nodes, coordinator)
    }

    /// A session in a worker's copy of the database.
    pub fn worker(&self, number: usize) -> Db {
        let mut address = Url::parse(self.workers[number].url()).unwrap();
        address.set_path(&self.database);
        Db::connect(address.as_str())
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        for worker in &self.workers {
            worker.try_rows(&format!("drop database {} with (force)", self.database)).ok();
        }
    }
}
