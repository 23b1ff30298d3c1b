//! Signing in, and what each role sees.

use super::{SCD2, form, page, rig};
use crate::support::{Browser, ENTER, assert_contains};

#[test]
fn signing_in_leads_to_the_page_asked_for_and_lasts_until_the_token_is_revoked() {
    let rig = rig();
    rig.job("dim", SCD2);
    let token = rig.token("operator");
    let browser = Browser::on(&rig);
    browser.open("/jobs/dim").fill("token", &format!("wrong{ENTER}")).sees("[role=alert]", "unknown or revoked");
    browser.fill("token", &format!("{token}{ENTER}")).sees("h1", "dim").sees(".account", "operator");
    assert_eq!(browser.evaluate("document.cookie"), "");
    assert_eq!(browser.evaluate("fetch('/v1/jobs').then((reply) => reply.status)"), 401);

    browser.press("Sign out").sees("h1", "Sign in").fill("token", &format!("{token}{ENTER}")).sees("#jobs", "dim");
    rig.token_command(&["revoke", "operator"]);
    browser.sees("h1", "Sign in");
}

#[test]
fn a_cookie_is_no_token_and_is_refused_once_its_session_has_ended() {
    let rig = rig();
    let token = rig.token("viewer");
    let sign_in = |scheme| {
        let request = rig.request("POST", "/sign-in").header("X-Forwarded-Proto", scheme);
        request
            .body("application/x-www-form-urlencoded", format!("token={token}"))
            .send()
            .header("set-cookie")
            .to_owned()
    };
    let [plain, secure] = ["http", "https"].map(sign_in);
    assert_eq!(
        [&plain, &secure].map(|cookie| (cookie.contains("Secure"), cookie.contains(&token))),
        [(false, false), (true, false)]
    );
    let send = |method, path, cookie: &str| {
        rig.request(method, path).header("Cookie", cookie.split(';').next().unwrap()).send()
    };
    let statuses = || [&plain, &secure].map(|cookie| send("GET", "/", cookie).status);
    assert_eq!(statuses(), [200, 200]);
    send("POST", "/sign-out", &plain);
    assert_eq!(statuses(), [401, 200]);
    rig.warehouse.exec("update siltline.sessions set expires_at = expires_at - interval '12 hours'");
    assert_eq!(statuses(), [401, 401]);
}

#[test]
fn signing_in_never_leads_to_another_site() {
    let rig = rig();
    let token = rig.token("viewer");
    let destination =
        |next| form(&rig, "/sign-in", &format!("token={token}&next={next}")).header("location").to_owned();
    assert_eq!(destination("/runs?status=failed"), "/runs?status=failed");
    assert_eq!(
        ["//example.org", "/%5Cexample.org", "https://example.org", "/%09/example.org"].map(destination),
        ["/"; 4]
    );
}

#[test]
fn a_viewer_sees_no_row_values_and_can_change_nothing() {
    let rig = rig();
    rig.job("dim", &format!("{SCD2}, checks: [{{name: short, sql: id < 3}}]"));
    let [dry, load] = ["dry_run: true", ""].map(|request| rig.run_with("dim", request).succeeded().id());
    let [viewer, operator] = ["viewer", "operator"].map(|role| rig.with_token(&rig.token(role)));
    for (path, value) in [
        (format!("/runs/{dry}"), "Oslo"),
        (format!("/runs/{load}"), "Pune"),
        ("/jobs/dim/history?key=1".into(), "Oslo"),
    ] {
        assert_contains(&page(&operator, &path).text, value);
        let shown = page(&viewer, &path);
        assert!(shown.status == 200 && !shown.text.contains(value), "{path}: {}", shown.text);
    }
    for path in [
        "/jobs/dim/runs",
        "/jobs/dim/pause",
        "/jobs/dim/resume",
        "/runs/1/cancel",
        "/runs/1/revert",
        "/runs/1/force",
        "/jobs/dim/backfill",
        "/batches/new",
        "/batches/1/cancel",
        "/batches/1/retry",
    ] {
        assert_eq!(form(&viewer, path, "").status, 403, "{path}");
    }
    assert_eq!(page(&viewer, &format!("/runs/{load}/changes")).status, 403);
    for path in ["/new", "/jobs/dim/edit", "/jobs/dim/delete", "/jobs/dim/erase"] {
        assert_eq!([page(&operator, path), form(&operator, path, "")].map(|it| it.status), [403; 2], "{path}");
    }
    assert_eq!(form(&operator, "/connections", "").status, 403);
    let foreign = operator.request("POST", "/jobs/dim/pause").header("Origin", "https://example.org").send();
    assert_eq!(foreign.status, 403);
}

#[test]
fn a_browser_gets_a_page_where_a_program_gets_a_problem_document() {
    let rig = rig();
    rig.job("customers", SCD2);
    let missing = page(&rig, "/jobs/custmers");
    assert_eq!((missing.status, missing.header("content-type")), (404, "text/html; charset=utf-8"));
    assert_contains(&missing.text, "Did you mean <code>customers</code>?");
    assert_contains(missing.header("content-security-policy"), "default-src 'none'");
    page(&rig, "/v1/jobs/custmers").problem(404, "not_found");
}
