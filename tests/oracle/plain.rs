//! A job as one plain statement over the source. It shares no SQL with the job's definition, nor with siltline.

use itertools::Itertools;

use super::columns::Columns;
use super::recipe::{Check, Grouping, Key, Recipe};

pub const MASK_KEY: &str = "the oracle's key";

/// Gives each row that the job yields, with `rejected`, and with `ends` if it is an event that ends its key.
pub fn statement(name: &str, recipe: &Recipe, columns: &Columns) -> String {
    let steps = &recipe.steps;
    let outputs = columns.predictable(recipe).into_iter().map(|column| match column {
        "town" => "city as town".to_owned(),
        "team_name" => "(select name from teams where teams.id = team) as team_name".to_owned(),
        _ => column.to_owned(),
    });
    let rejected = joined(
        " or ",
        "false",
        &[
            (recipe.check == Check::Reject, "amount is null or amount < 0"),
            (steps.lookup == Some("reject"), "not exists (select from teams where teams.id = team)"),
        ],
    );
    let ends = if recipe.is_events() && recipe.source.soft_deletes { "gone" } else { "false" };
    let late_filter = if steps.filter && steps.filters_late { " where shown" } else { "" };
    let (outputs, kept, grouped) = (outputs.format(", "), kept(name, recipe, columns), grouped(recipe));
    format!(
        "with kept as materialized ({kept}),\n     grouped as ({grouped})\n\
         select {outputs}, {rejected} as rejected, {ends} as ends from grouped{late_filter}"
    )
}

fn joined(separator: &str, otherwise: &str, parts: &[(bool, &str)]) -> String {
    let wanted = parts.iter().filter(|(wanted, _)| *wanted).map(|(_, part)| part).join(separator);
    if wanted.is_empty() { otherwise.to_owned() } else { wanted }
}

/// As RFC 2104 has it, for a key shorter than a block.
fn hmac(text: &str) -> String {
    let padded = |pad: u8| hex::encode(MASK_KEY.bytes().chain([0; 64]).take(64).map(|byte| byte ^ pad).collect_vec());
    format!(
        "encode(sha256('\\x{}' || sha256('\\x{}' || convert_to({text}, 'UTF8'))), 'hex')",
        padded(0x5c),
        padded(0x36)
    )
}

/// All that is done row by row.
fn kept(name: &str, recipe: &Recipe, columns: &Columns) -> String {
    let steps = &recipe.steps;
    let city = if steps.defaults { "coalesce(city, 'nowhere')" } else { "city" };
    let own = columns.in_source(recipe).into_iter().map(|column| match column {
        "city" if steps.defaults => format!("{city} as city"),
        "amount" if steps.defaults => "coalesce(amount, 0) as amount".to_owned(),
        "email" if recipe.source.masks_email => format!("{} as email", hmac("email")),
        "code" if recipe.key == Key::Lowered => "translate(code, 'K', 'k') as code".to_owned(),
        _ => column.to_owned(),
    });
    let made = joined(
        "",
        "",
        &[
            (recipe.key == Key::Cast, ", cast(code as integer) as number"),
            (steps.factor > 0, &format!(", {} * cast(digits as integer) as scaled", steps.factor)),
            (steps.join.is_some(), &format!(", (select label from {name}.kinds where kinds.kind = t.kind) as label")),
            (steps.per_row_sql, &format!(", upper({city}) as shout")),
        ],
    );
    let conditions = joined(
        " and ",
        "true",
        &[
            (recipe.source.has_where, "inside"),
            (recipe.source.soft_deletes && !recipe.is_events(), "gone is not true"),
            (steps.filter && !steps.filters_late, "shown"),
            (recipe.key == Key::Cast, "code <> 'n/a'"),
            (steps.join == Some("inner"), &format!("kind in (select kind from {name}.kinds)")),
        ],
    );
    format!("select {}{made} from {name}.t where {conditions}", own.format(", "))
}

fn grouped(recipe: &Recipe) -> String {
    let (steps, group) = (&recipe.steps, recipe.group_column());
    match steps.grouping {
        Grouping::None => "table kept".to_owned(),
        Grouping::Latest => {
            "select * from (select *, rank() over (partition by code order by coalesce(amount, -99) desc, \
                             id desc) as place from kept) as ranked where place = 1"
                .to_owned()
        }
        Grouping::RunningTotal => {
            let order = recipe.primary_key().join(", ");
            format!("select *, sum(origin) over (partition by {group} order by {order}) as total from kept")
        }
        Grouping::Aggregate => {
            let further = joined(
                "",
                "",
                &[
                    (steps.factor > 0, ", max(scaled) as scaled"),
                    (steps.join.is_some(), ", max(label) as label"),
                    (steps.per_row_sql, ", min(shout) as shout"),
                ],
            );
            format!(
                "select {group}, max(city) as city, sum(amount) as amount, min(email) as email, count(*) as origin, \
                 max(at) as at{further} from kept group by 1"
            )
        }
    }
}
