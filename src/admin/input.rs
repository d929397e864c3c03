//! What a request says besides its route. Nothing is ignored, because a duration that went
//! unread would make a ban permanent.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use percent_encoding::percent_decode_str;

use super::error::ApiError;
use crate::auth::MAX_ID_BYTES;
use crate::auth::denylist::Subject;
use crate::backplane::page::PageRequest;
use crate::config;

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;
/// The listener drops an exchange that has had no answer for 15 seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

type Input<T> = Result<T, ApiError>;

/// The id in a path such as `/users/{id}/ban`.
pub(super) fn id(request: &HttpRequest) -> Input<String> {
    // The router's own decoding would replace bytes that are not UTF-8.
    let segment = request.uri().path().split('/').nth(2).unwrap_or_default();
    // Clients drop the segments `.` and `..` from a path, even when they are percent-encoded.
    let dots = segment
        .strip_prefix('@')
        .filter(|rest| matches!(*rest, "." | ".."));
    match percent_decode_str(dots.unwrap_or(segment)).decode_utf8() {
        Ok(id) if id.len() <= MAX_ID_BYTES => Ok(id.into_owned()),
        Ok(_) => bad(format!("no id is longer than {MAX_ID_BYTES} bytes")),
        Err(_) => bad("the id is not percent-encoded UTF-8"),
    }
}

/// The token of a path that has a `{jti}`, or else the user.
pub(super) fn subject(request: &HttpRequest) -> Input<Subject> {
    Ok(match request.match_info().get("jti") {
        Some(_) => Subject::Token(id(request)?),
        None => Subject::User(id(request)?.as_str().into()),
    })
}

/// The `duration` parameter, and nothing else.
pub(super) fn ban_duration(request: &HttpRequest) -> Input<Option<Duration>> {
    if has_body(request) {
        return bad("this route takes no body; give a duration as ?duration=2h");
    }
    let [duration] = parameters(request, ["duration"])?;
    match duration.as_deref().map(config::duration).transpose() {
        Ok(Some(Duration::ZERO)) => bad("bad duration: zero; leave it out for no end"),
        Ok(duration) => Ok(duration),
        Err(why) => bad(format!("bad duration: {why}")),
    }
}

/// The parameters of a list: `search`, `after` and `limit`.
pub(super) fn paging(request: &HttpRequest) -> Input<PageRequest> {
    let [search, after, limit] = parameters(request, ["search", "after", "limit"])?;
    let limit = match limit.map(|limit| limit.parse()) {
        None => DEFAULT_PAGE,
        Some(Ok(limit @ 1..=LARGEST_PAGE)) => limit,
        Some(_) => return bad(format!("`limit` must be from 1 to {LARGEST_PAGE}")),
    };
    Ok(PageRequest {
        search: search.unwrap_or_default().trim().to_owned(),
        after: after.filter(|key| !key.is_empty()),
        limit,
    })
}

/// The `wait` parameter of `/status`, which lets others pass, such as those that defeat a cache.
pub(super) fn wait(request: &HttpRequest) -> Input<Option<Duration>> {
    let wait = query(request).find(|(name, _)| name == "wait");
    match wait.map(|(_, wait)| config::duration(&wait)).transpose() {
        Ok(wait) if wait <= Some(LONGEST_WAIT) => Ok(wait),
        Ok(_) => bad(format!("bad wait: longer than {LONGEST_WAIT:?}")),
        Err(why) => bad(format!("bad wait: {why}")),
    }
}

/// No parameters and no body.
pub(super) fn nothing(request: &HttpRequest) -> Input<()> {
    if has_body(request) || !request.query_string().is_empty() {
        return bad("this route takes no parameters and no body");
    }
    Ok(())
}

pub(super) fn bad<T>(cause: impl Into<String>) -> Input<T> {
    Err(ApiError::BadInput(cause.into()))
}

/// The value of each of `names`. Any other parameter is an error, and so is a repeated one.
fn parameters<const N: usize>(
    request: &HttpRequest,
    names: [&str; N],
) -> Input<[Option<String>; N]> {
    let mut values = [const { None }; N];
    for (name, value) in query(request) {
        let Some(index) = names.iter().position(|known| *known == name) else {
            let known = names.join("`, `");
            return bad(format!(
                "unknown parameter `{name}`; this route takes `{known}`"
            ));
        };
        if values[index].replace(value.into_owned()).is_some() {
            return bad(format!("`{name}` is given twice"));
        }
    }
    Ok(values)
}

fn query(request: &HttpRequest) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(request.query_string().as_bytes())
}

fn has_body(request: &HttpRequest) -> bool {
    let headers = request.headers();
    headers.contains_key(TRANSFER_ENCODING)
        || headers
            .get(CONTENT_LENGTH)
            .is_some_and(|length| length != "0")
}
