//! What each target of a star should hold, in plain SQL over its source and the targets that it needs.

use itertools::Itertools;

use super::design::{Design, Table};

/// Each has what is wrong if its two queries differ.
pub fn claims(design: &Design, star: &str) -> Vec<(&'static str, String, String)> {
    let live = |table: Table| format!("(select * from {star}.{} where {})", table.name(), design.is_live(table));
    let (join, by) = (design.join, design.summary_by);
    let columns = design.fact_columns().into_iter().map(|column| shown(design, star, column)).join(", ");
    // A rejected row stays as it was.
    let is_loaded = format!(
        "id in (select id from {} as sale where customer_key is not null)",
        looked_up(design, star, &format!("{star}_in.sale"))
    );
    let is_gone = format!("id not in (select id from {star}_in.sale)");
    let mut claims = vec![
        (
            "the dimension is not its three tables",
            format!("select id, value, city_id, city from {} as customer where id is not null and not dw_inferred", live(Table::Customer)),
            format!(
                "select customer.id, customer.value, address.value, city.value
                   from (select distinct on (id) * from {star}_in.customer order by id, at desc) as customer
                   {join} join {star}_in.address on address.id = customer.value {join} join {star}_in.city on city.id = address.value"
            ),
        ),
        (
            "a fact is not what its lookups give",
            format!("select {columns} from {} as sale where {is_loaded}", live(Table::Sale)),
            format!("select {columns} from {} as sale where {is_loaded}", looked_up(design, star, &format!("{star}_in.sale"))),
        ),
        (
            "the summary is not that of the facts",
            format!("select {by}, n, keys from {} as summary", live(Table::Summary)),
            format!("select {by}, count(*), sum(customer_key * id + product_key) from {} as sale group by 1", live(Table::Sale)),
        ),
    ];
    if design.follows_deletes(Table::Sale) {
        claims.push((
            "a deleted fact is live",
            format!("select id from {} as sale where {is_gone}", live(Table::Sale)),
            "select where false".to_owned(),
        ));
    }
    if design.keeps_match && design.missing != "reject" {
        let keys = format!("id, {}, product_key", shown(design, star, "customer_key"));
        let own = looked_up(design, star, &format!("{star}.sale"));
        claims.push((
            "a row's keys are not those of its own columns",
            format!("select {keys} from {star}.sale"),
            format!("select {keys} from {own} as sale"),
        ));
    }
    claims
}

/// The facts that a rebuild would make too.
pub fn facts(design: &Design, star: &str) -> String {
    let columns = design.fact_columns().into_iter().map(|column| shown(design, star, column)).join(", ");
    format!(
        "select {columns} from {star}.sale where {} and id in (select id from {star}_in.sale)",
        design.is_live(Table::Sale)
    )
}

/// The keys in the facts that point at nothing.
pub fn dangling(star: &str) -> String {
    let of = |table| {
        format!("(select '{table}', {table}_key from {star}.sale except select '{table}', dw_key from {star}.{table})")
    };
    format!("{} union {}", of("customer"), of("product"))
}

/// Of an undated key, only the member is certain: it may be that of an earlier version.
fn shown(design: &Design, star: &str, column: &str) -> String {
    match column {
        "customer_key" if !design.is_dated => {
            format!("(select coalesce(id, -1) from {star}.customer where dw_key = customer_key)")
        }
        _ => column.to_owned(),
    }
}

/// `rows` with their lookups. A row that is rejected has no `customer_key`.
fn looked_up(design: &Design, star: &str, rows: &str) -> String {
    let order = match design.is_dated {
        true => "case when dw_valid_from <= sale.at then dw_valid_from end desc nulls last, dw_valid_from",
        false => "dw_key",
    };
    let fallback = if design.missing == "reject" { "null" } else { "-1" };
    format!(
        "(select sale.id, sale.amount, customer.dw_key as customer_key, customer.city, product.dw_key as product_key,
                 product.value as price, sale.amount * product.value as total
            from {rows} as sale
            left join {star}.customer on customer.dw_key =
                 coalesce((select dw_key from {star}.customer where id = sale.value order by {order} limit 1), {fallback})
            left join {star}.product on product.dw_key = coalesce((select dw_key from {star}.product where id = sale.product_id), -1))"
    )
}
