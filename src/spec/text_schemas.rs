//! OpenAPI schemas of the types that travel as one string.

use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

macro_rules! text_schema {
    ($name:ty, $description:literal, $example:literal) => {
        impl utoipa::PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                ObjectBuilder::new()
                    .schema_type(Type::String)
                    .description(Some($description))
                    .examples([$example])
                    .into()
            }
        }

        impl utoipa::ToSchema for $name {}
    };
}

text_schema!(super::period::Period, "A whole number and a unit: s, m, h, d, w, mo or y.", "5m");
text_schema!(
    super::period::Moment,
    "A date or time. One with no offset is in `extract.timezone`.",
    "2024-03-01T00:00:00Z"
);
text_schema!(super::extract::Reconcile, "A cron expression, or `never`.", "0 3 * * *");
text_schema!(crate::sql::TableName, "`table` or `schema.table`; double quotes protect a dot.", "dw.dim_customer");
