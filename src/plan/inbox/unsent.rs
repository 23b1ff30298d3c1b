//! Large values that an update left alone, which PostgreSQL then leaves out of its log.
//!
//! The images that share one such value are found first, across changes of key. The value is then taken from the first of
//! them, from the source if the last of them is the row's present state, or from what was loaded before.

use crate::model::inbox::Images;
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::columns::{equal, names, on, qualified};
use crate::plan::load::Load;
use crate::plan::workspace::temporary;
use crate::sql::{Predicate, all, render};

/// The table that holds the images, with as many of those values as can be found.
pub const IMAGES: &str = "dw_images";

pub fn fill(load: &Load, images: &Images, stage: &str, by: &[Column]) -> Vec<Action> {
    let numbered = render!(
        "SELECT row_number() OVER (ORDER BY dw_place, dw_ordinal) AS dw_id, *\n  FROM ({all}) AS images",
        all = images.select
    );
    let mut actions = temporary("images", "Holds the log's images, some of which lack a value.", &numbered).to_vec();
    for at in &images.unsent {
        let (column, is_unsent) = (&images.columns[*at], Images::unsent(*at));
        let (stem, origins) = (format!("origins_{at}"), format!("dw_origins_{at}"));
        actions.extend(temporary(&stem, "For each image, the first that shares its value.", &share(&is_unsent, by)));
        let take = |(purpose, found): (&str, String)| {
            let sql = render!(
                "
                UPDATE {IMAGES} AS image
                   SET {name} = found.value, {is_unsent} = false
                  FROM {origins} AS shared
                  JOIN ({found}) AS found (origin, value) USING (origin)
                 WHERE image.dw_id = shared.dw_id AND image.{is_unsent} AND image.dw_kind <> 'D'
                   AND EXISTS (SELECT FROM {IMAGES} WHERE {is_unsent} AND dw_kind <> 'D')",
                name = column.sql(),
                IMAGES,
                is_unsent,
                origins,
                found,
            );
            Action::new("fill_unsent", purpose, sql)
        };
        let known = format!("SELECT dw_id, {} FROM {IMAGES} WHERE NOT {is_unsent}", column.sql());
        let places = [
            Some(("Take it from that one.", known)),
            load.design
                .read()
                .contains(column)
                .then(|| ("Or from the source.", in_source(column, &origins, stage, by))),
            images
                .earlier
                .as_ref()
                .map(|earlier| ("Or from an earlier image.", in_inbox(column, &is_unsent, earlier, by))),
        ];
        actions.extend(places.into_iter().flatten().map(take));
        // Citus lets no update of a local table read the target.
        if let Some(found) = in_target(load, column, &is_unsent, by).filter(|_| images.earlier.is_some()) {
            actions.extend(temporary(&format!("loaded_{at}"), "What the target has of the rest.", &found));
            actions.push(take(("Take that.", format!("TABLE dw_loaded_{at}"))));
        }
    }
    actions
}

/// An arrival that lacks the value has it from the departure just before.
fn share(is_unsent: &str, by: &[Column]) -> String {
    render!(
        "
        WITH RECURSIVE marked AS (
            SELECT dw_id, dw_kind, {by}, {is_unsent} AND dw_kind = 'I' AS dw_has_moved,
                   NOT {is_unsent} OR dw_kind = 'I' OR lag(dw_id) OVER history IS NULL AS dw_starts,
                   lead(dw_id) OVER history IS NULL AND dw_kind <> 'D' AS dw_is_last
              FROM {IMAGES}
            WINDOW history AS (PARTITION BY {by} ORDER BY dw_id)
        ), stays AS (
            SELECT dw_id, dw_kind, dw_has_moved, dw_is_last,
                   max(dw_id) FILTER (WHERE dw_starts) OVER (PARTITION BY {by} ORDER BY dw_id) AS head
              FROM marked
        ), moves AS (
            SELECT departure.head AS before, arrival.dw_id AS after
              FROM stays AS arrival
              JOIN stays AS departure ON departure.dw_id = arrival.dw_id - 1 AND departure.dw_kind = 'D'
             WHERE arrival.dw_has_moved
        ), origins (head, origin) AS (
            SELECT head, head FROM stays WHERE head = dw_id AND NOT dw_has_moved
             UNION ALL
            SELECT after, origin FROM origins JOIN moves ON before = head
        )
        SELECT dw_id, origin, dw_is_last FROM stays JOIN origins USING (head)",
        by = names(by),
        is_unsent,
        IMAGES,
    )
}

fn in_source(column: &Column, origins: &str, stage: &str, by: &[Column]) -> String {
    render!(
        "
        SELECT origin, {value}
          FROM {origins} JOIN {IMAGES} AS image USING (dw_id)
          JOIN {stage} AS stage
           {on}
         WHERE dw_is_last AND stage.dw_verdict IS NULL AND NOT stage.dw_gone",
        value = column.of("stage"),
        origins,
        IMAGES,
        stage,
        on = on(equal(by, "stage", "image")),
    )
}

fn in_inbox(column: &Column, is_unsent: &str, earlier: &str, by: &[Column]) -> String {
    render!(
        "
        SELECT dw_id, value
          FROM (SELECT DISTINCT ON (image.dw_id) image.dw_id, {value} AS value,
                       NOT earlier.{is_unsent} AND earlier.dw_kind <> 'D' AS is_known
                  FROM {IMAGES} AS image
                  JOIN ({earlier}) AS earlier
                   {on}
                 WHERE image.{is_unsent} AND NOT (earlier.{is_unsent} AND earlier.dw_kind = 'U')
                 ORDER BY image.dw_id, earlier.dw_place DESC, earlier.dw_ordinal DESC) AS newest
         WHERE is_known",
        value = column.of("earlier"),
        is_unsent,
        IMAGES,
        earlier,
        on = on(equal(by, "earlier", "image")),
    )
}

/// Only a copy that every change of the source's row has reached will do.
fn in_target(load: &Load, column: &Column, is_unsent: &str, by: &[Column]) -> Option<String> {
    let (design, table) = (load.design, load.table);
    let copy = |read: &Column| design.copy_of(&read.name, "").ok().filter(|copy| copy.ty == read.wire_type());
    let value = copy(column).filter(|copy| matches!(table.field(copy).role, Role::Tracked | Role::Overwritten))?;
    let same = by.iter().map(|read| Some(format!("{} = {}", copy(read)?.of("target"), read.of("image"))));
    let same = Predicate::all(same.collect::<Option<Vec<_>>>()?);
    let is_faithful = design.fit.exists && !design.is_new_to_target && !design.job.drops_rows() && table.is_versioned();
    is_faithful.then(|| {
        render!(
            "SELECT dw_id, {value}\n  FROM {IMAGES} AS image\n  JOIN {table} AS target\n   {on}\n WHERE image.{is_unsent}",
            is_unsent,
            value = qualified([value], "target"),
            IMAGES,
            table = table.sql,
            on = on(all![same, table.is_live("target")]),
        )
    })
}
