//! `/v1/connections`

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Document, Path, Query};
use super::reply::saved;
use crate::error::{Code, Result};
use crate::model::answers::{Server, SourceTable};
use crate::service::Service;
use crate::service::access::Caller;
use crate::service::connections::{ConnectionView, SuggestionRequest, Suggestions};
use crate::service::page::Page;
use crate::spec::{self, Connection, Job};
use crate::sql::TableName;

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(list_connections))
        .routes(routes!(get_connection, put_connection, delete_connection))
        .routes(routes!(test_connection))
        .routes(routes!(list_tables))
        .routes(routes!(suggest_job))
        .routes(routes!(suggest_jobs))
}

/// List connections
#[utoipa::path(get, path = "/v1/connections", tag = "connections",
    responses((status = 200, description = "All of them.", body = Page<ConnectionView>)))]
async fn list_connections(State(service): State<Service>, caller: Caller) -> Result<Json<Page<ConnectionView>>> {
    service.connections(&caller).await.map(Page::whole).map(Json)
}

/// Read a connection
#[utoipa::path(get, path = "/v1/connections/{name}", tag = "connections",
    responses((status = 200, description = "The connection, without its password.", body = ConnectionView)))]
async fn get_connection(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<ConnectionView>> {
    service.connection(&caller, &name).await.map(Json)
}

/// Create or replace a connection
///
/// Role: admin. The database is not contacted.
#[utoipa::path(put, path = "/v1/connections/{name}", tag = "connections", request_body = Connection,
    responses(
        (status = 200, description = "Replaced.", body = ConnectionView),
        (status = 201, description = "Created.", body = ConnectionView)))]
async fn put_connection(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Document(body): Document,
) -> Result<(StatusCode, Json<ConnectionView>)> {
    service.save_connection(&caller, &name, &body).await.map(saved)
}

/// Delete a connection
///
/// Role: admin. 409 while a job reads from it.
#[utoipa::path(delete, path = "/v1/connections/{name}", tag = "connections",
    responses((status = 204, description = "Deleted.")))]
async fn delete_connection(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    service.delete_connection(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Try a connection
///
/// Role: operator. 424 if the database is out of reach or refuses the login.
#[utoipa::path(post, path = "/v1/connections/{name}/test", tag = "connections",
    responses((status = 200, description = "The server that answered.", body = Server)))]
async fn test_connection(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Server>> {
    service.test_connection(&caller, &name).await.map(Json)
}

/// List a connection's tables and views
#[utoipa::path(get, path = "/v1/connections/{name}/tables", tag = "connections",
    responses((status = 200, description = "All of them.", body = Page<SourceTable>)))]
async fn list_tables(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Page<SourceTable>>> {
    service.tables(&caller, &name).await.map(Page::whole).map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Tables {
    /// The source table.
    table: TableName,
    /// The table to load into. If it holds history already, the job takes that over.
    target: Option<TableName>,
}

/// Suggest a job for a table
#[utoipa::path(get, path = "/v1/connections/{name}/suggest", tag = "connections", params(Tables),
    responses((status = 200, description = "A job, ready to PUT, that loads every column unchanged.", body = Job)))]
async fn suggest_job(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(tables): Query<Tables>,
) -> Result<Json<Job>> {
    service.suggest(&caller, &name, &tables.table, tables.target.as_ref()).await.map(Json)
}

/// Suggest jobs for several tables, with their names
///
/// Nothing is saved. No name or target is one that another source has, or has had.
#[utoipa::path(post, path = "/v1/connections/{name}/suggestions", tag = "connections", request_body = SuggestionRequest,
    responses((status = 200, description = "A project, ready for `POST /v1/apply`.", body = Suggestions)))]
async fn suggest_jobs(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Document(body): Document,
) -> Result<Json<Suggestions>> {
    service.suggest_all(&caller, &name, spec::parse(&body, Code::InvalidRequest)?).await.map(Json)
}
