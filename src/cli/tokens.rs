//! `siltline token`

use anyhow::Result;
use serde_json::json;

use super::output::{Output, note, table, time};
use super::warehouse::{PRIVATE_DATABASE, Private};
use crate::service::page::Page;
use crate::service::tokens::{self, Role};
use crate::wire::postgres::Endpoint;
use crate::{catalog, daemon, embedded};

#[derive(clap::Args)]
pub struct Tokens {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    private: Private,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token. It cannot be shown again
    Create {
        name: String,
        #[arg(long, default_value = "viewer")]
        role: Role,
    },
    /// List the tokens' names and roles
    List,
    /// Make a token useless at once
    Revoke { name: String },
}

pub async fn manage(options: Tokens, given: Option<Endpoint>) -> Result<()> {
    let done = async {
        let mut started = None;
        let warehouse = match given {
            Some(warehouse) => daemon::reach(&warehouse).await?,
            None => {
                let folder = options.private.folder()?;
                note(&format!("DATABASE_URL is not set, so this is the private warehouse in {}.", folder.display()));
                match embedded::running(&folder, PRIVATE_DATABASE) {
                    Some(warehouse) => warehouse,
                    None => started.insert(options.private.start()?).database(PRIVATE_DATABASE).await?,
                }
            }
        };
        act(&options.action, &catalog::open(warehouse).await?, options.output).await
    };
    done.await.map_err(|error| options.output.failure(error))
}

async fn act(action: &Action, catalog: &sqlx::PgPool, output: Output) -> Result<()> {
    match action {
        Action::Create { name, role } => {
            let token = tokens::create(catalog, name, *role).await?;
            output.show(&json!({"name": name, "role": role, "token": token}), |_| token.clone())
        }
        Action::List => output.show(&Page::whole(tokens::list(catalog).await?), |tokens| {
            let rows = tokens.items.iter().map(|it| [it.name.clone(), it.role.to_string(), time(Some(it.created_at))]);
            table(["TOKEN", "ROLE", "CREATED"], rows)
        }),
        Action::Revoke { name } => {
            tokens::revoke(catalog, name).await?;
            output.show(&json!({"name": name, "revoked": true}), |_| format!("Revoked {name}."))
        }
    }
}
