//! Finding the warehouse among the hosts of its URL, at the start and after a failover.

use std::time::Duration;

use anyhow::{Context, ensure};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgPool};
use sqlx::{ConnectOptions, Connection};

use crate::error::Error;
use crate::warehouse;
use crate::wire::deadline::within;
use crate::wire::line::PROMPTLY;
use crate::wire::postgres::{Connected, Endpoint};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// What reaches the host that answers. A pooler in transaction mode is refused before anything is set through it.
pub async fn reach(endpoint: &Endpoint) -> anyhow::Result<PgConnectOptions> {
    let reaching = async {
        let Connected { mut conn, options, pooled } = endpoint.connect().await?;
        let is_shared = pooled && within(PROMPTLY, shares_backends(&mut conn, &options)).await?;
        conn.close().await?;
        Ok::<_, Error>((options, is_shared))
    };
    let (options, is_shared) = reaching.await.with_context(|| format!("cannot connect to {}", endpoint.place()))?;
    ensure!(
        !is_shared,
        "the warehouse at {} is behind a pooler in transaction mode, and a run needs a session of its own: \
         connect directly, or set PgBouncer's `pool_mode = session` for this database or user",
        endpoint.place()
    );
    Ok(options)
}

/// A pool that hands out its latest backend gives two clients the same one, and any other gives one client several.
async fn shares_backends(first: &mut PgConnection, options: &PgConnectOptions) -> sqlx::Result<bool> {
    let mut second = options.clone().application_name("").connect().await?;
    let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
    for _ in 0..4 {
        firsts.extend([backend(first).await?, backend(first).await?]);
        seconds.push(backend(&mut second).await?);
    }
    second.close().await?;
    Ok(firsts.iter().any(|pid| *pid != firsts[0] || seconds.contains(pid)))
}

async fn backend(conn: &mut PgConnection) -> sqlx::Result<i64> {
    warehouse::number(&warehouse::fetch(conn, "SELECT pg_backend_pid()::bigint").await?)
}

/// A pool knows one host. This points the pools at another once theirs is gone, or no longer of the wanted kind.
pub async fn follow(endpoint: Endpoint, pools: [PgPool; 3]) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        for pool in &pools {
            if !within(PROMPTLY, is_well_placed(&endpoint, pool)).await.unwrap_or(false)
                && let Ok(Connected { conn, options, .. }) = endpoint.connect().await
            {
                pools.iter().for_each(|pool| pool.set_connect_options(options.clone()));
                conn.close().await.ok();
            }
        }
    }
}

async fn is_well_placed(endpoint: &Endpoint, pool: &PgPool) -> sqlx::Result<bool> {
    let mut conn = pool.acquire().await?;
    let suits = endpoint.suits(&mut conn).await?;
    if !suits {
        conn.close_on_drop();
    }
    Ok(suits)
}
