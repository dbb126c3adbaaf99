//! Which handler answers which URL.

mod datasets;
mod jobs;
mod paging;
mod projects;
mod queries;
mod routines;
mod row_policies;
mod tables;

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::{Method, StatusCode};
use axum::routing::{any, delete, get, post};
use collet_types::{Error, Reason};
use collet_warehouse::Warehouse;

pub use self::jobs::INSERT_WAIT;
use crate::error::ApiError;

pub fn all() -> Router<Warehouse> {
    // Some clients drop the prefix when their endpoint is overridden.
    Router::new()
        .route("/healthz", get("ok\n"))
        .nest("/bigquery/v2", api())
        .merge(api())
        .merge(crate::upload::routes())
        .fallback(unknown_route)
        .method_not_allowed_fallback(unknown_method)
}

fn api() -> Router<Warehouse> {
    let dataset =
        get(datasets::get).patch(datasets::update).put(datasets::update).delete(datasets::delete);
    let table = get(tables::get).patch(tables::update).put(tables::update).delete(tables::delete);
    let routine =
        get(routines::get).patch(routines::update).put(routines::update).delete(routines::delete);
    let policy = get(row_policies::get)
        .put(row_policies::update)
        .delete(row_policies::delete)
        .post(row_policies::custom_method);
    let unbuilt = |what: &'static str| {
        any(move || async move { ApiError::from(Error::not_implemented(what)) })
    };
    let in_dataset = Router::new()
        .route("/", dataset.post(datasets::undelete))
        .route("/tables", get(tables::list).post(tables::insert))
        .route("/tables/{table}", table)
        .route("/tables/{table}/data", get(tables::list_rows))
        .route("/tables/{table}/insertAll", post(tables::insert_rows))
        .route(
            "/tables/{table}/rowAccessPolicies",
            get(row_policies::list).post(row_policies::insert),
        )
        .route("/tables/{table}/rowAccessPolicies:batchDelete", post(row_policies::delete_batch))
        .route("/tables/{table}/rowAccessPolicies/{policy}", policy)
        .route("/routines", get(routines::list).post(routines::insert))
        .route("/routines/{routine}", routine)
        .route("/models", unbuilt("models"))
        .route("/models/{model}", unbuilt("models"));
    let in_project = Router::new()
        .route("/datasets", get(datasets::list).post(datasets::insert))
        .nest("/datasets/{dataset}", in_dataset)
        .route("/jobs", get(jobs::list).post(jobs::insert))
        .route("/jobs/{job}", get(jobs::get))
        .route("/jobs/{job}/cancel", post(jobs::cancel))
        .route("/jobs/{job}/delete", delete(jobs::delete))
        .route("/queries", post(queries::query))
        .route("/queries/{job}", get(queries::results));
    Router::new().route("/projects", get(projects::list)).nest("/projects/{project}", in_project)
}

async fn unknown_route(OriginalUri(uri): OriginalUri) -> ApiError {
    Error::not_found(format!("Not found: URL {}", uri.path())).into()
}

async fn unknown_method(method: Method, OriginalUri(uri): OriginalUri) -> ApiError {
    let message = format!("Collet has no method {method} {}", uri.path());
    ApiError::with_status(StatusCode::METHOD_NOT_ALLOWED, Error::new(Reason::BadRequest, message))
}
