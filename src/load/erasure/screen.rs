//! Knowing erased keys among binary rows, so that a sieve need not stage each of them on every run.
//!
//! It only spares work: a row that it misses is staged, and left out by the plan.

use sha2::{Digest, Sha256};
use sqlx::PgConnection;

use crate::catalog;
use crate::error::Result;
use crate::plan::Screening;
use crate::source::from_binary;
use crate::sql::binary::fields;

/// Of each erasure. They take 16 bytes each.
const MOST_KEYS: i64 = 500_000;
const NULL: &[u8] = &[0xff; 4];

#[derive(Default)]
pub struct Screen {
    keyed: Sha256,
    /// With the first halves of their digests, sorted.
    erasures: Vec<(Screening, Vec<[u8; 16]>)>,
}

impl Screen {
    pub async fn fetch(conn: &mut PgConnection, screenings: &[Screening]) -> Result<Self> {
        let mut screen = Self::default();
        for screening in screenings {
            let (secret, digests) = catalog::erasures::half_digests(conn, screening.erasure_id, MOST_KEYS).await?;
            let mut digests = digests.as_chunks().0.to_vec();
            digests.sort_unstable_by_key(|digest| u128::from_be_bytes(*digest));
            screen.keyed = Sha256::new_with_prefix(secret);
            screen.erasures.push((screening.clone(), digests));
        }
        Ok(screen)
    }

    fn holding<'a>(&'a self, row: &'a [u8]) -> impl Iterator<Item = &'a Screening> {
        let holds = |(screening, digests): &&(Screening, Vec<[u8; 16]>)| {
            let key = fields(row).nth(screening.key).and_then(|field| from_binary(screening.spelling, &field[4..]));
            let digest = key.map(|key| self.keyed.clone().chain_update(key).finalize());
            let half = digest.and_then(|digest| digest.first_chunk().copied().map(u128::from_be_bytes));
            half.is_some_and(|half| digests.binary_search_by_key(&half, |digest| u128::from_be_bytes(*digest)).is_ok())
        };
        self.erasures.iter().filter(holds).map(|(screening, _)| screening)
    }

    pub fn drops(&self, row: &[u8]) -> bool {
        self.holding(row).any(|screening| screening.columns.is_none())
    }

    /// Whether `loaded` is `read` without its erased values.
    pub fn explains(&self, read: &[u8], loaded: &[u8]) -> bool {
        let blanks: Vec<_> = self.holding(read).filter_map(|screening| screening.columns.as_ref()).flatten().collect();
        let screened = fields(read).enumerate().map(|(at, field)| if blanks.contains(&&at) { NULL } else { field });
        screened.eq(fields(loaded))
    }
}
