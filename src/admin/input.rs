//! What a request says besides its route. Nothing is ignored, because a duration that went
//! unread would make a ban permanent.

use std::future::{Ready, ready};
use std::time::Duration;

use actix_web::dev::Payload;
use actix_web::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use actix_web::{FromRequest, HttpRequest};
use percent_encoding::percent_decode_str;

use super::error::ApiError;
use crate::auth::MAX_ID_BYTES;
use crate::backplane::page::PageRequest;
use crate::config;

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;
/// The listener drops an exchange that has had no answer for 15 seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The id in a path such as `/users/{id}/ban`.
pub(super) struct Id(pub String);

/// The `duration` parameter, and nothing else.
pub(super) struct BanDuration(pub Option<Duration>);

/// No parameters and no body.
pub(super) struct NoInput;

/// No parameters, for a route that takes a body.
pub(super) struct NoParameters;

/// The parameters of a list: `search`, `after` and `limit`.
pub(super) struct Paging(pub PageRequest);

/// The `wait` parameter of `/status`, which lets others pass, such as those that defeat a cache.
pub(super) struct Wait(pub Option<Duration>);

impl Id {
    fn read(request: &HttpRequest) -> Result<Self, String> {
        // The router's own decoding would replace bytes that are not UTF-8.
        let segment = request.uri().path().split('/').nth(2).unwrap_or_default();
        // Clients drop the segments `.` and `..` from a path, even when they are percent-encoded.
        let dots = segment
            .strip_prefix('@')
            .filter(|rest| matches!(*rest, "." | ".."));
        match percent_decode_str(dots.unwrap_or(segment)).decode_utf8() {
            Ok(id) if id.len() <= MAX_ID_BYTES => Ok(Self(id.into_owned())),
            Ok(_) => Err(format!("no id is longer than {MAX_ID_BYTES} bytes")),
            Err(_) => Err("the id is not percent-encoded UTF-8".into()),
        }
    }
}

impl BanDuration {
    fn read(request: &HttpRequest) -> Result<Self, String> {
        if has_body(request) {
            return Err("this route takes no body; give a duration as ?duration=2h".into());
        }
        let [duration] = parameters(request, ["duration"])?;
        match duration.as_deref().map(config::duration).transpose() {
            Ok(Some(Duration::ZERO)) => Err("bad duration: zero; leave it out for no end".into()),
            Ok(duration) => Ok(Self(duration)),
            Err(why) => Err(format!("bad duration: {why}")),
        }
    }
}

impl Paging {
    fn read(request: &HttpRequest) -> Result<Self, String> {
        let [search, after, limit] = parameters(request, ["search", "after", "limit"])?;
        let limit = match limit.map(|limit| limit.parse()) {
            None => DEFAULT_PAGE,
            Some(Ok(limit @ 1..=LARGEST_PAGE)) => limit,
            Some(_) => return Err(format!("`limit` must be from 1 to {LARGEST_PAGE}")),
        };
        Ok(Self(PageRequest {
            search: search.unwrap_or_default().trim().to_owned(),
            after: after.filter(|key| !key.is_empty()),
            limit,
        }))
    }
}

impl Wait {
    fn read(request: &HttpRequest) -> Result<Self, String> {
        let wait = query(request).find(|(name, _)| name == "wait");
        match wait.map(|(_, wait)| config::duration(&wait)).transpose() {
            Ok(wait) if wait <= Some(LONGEST_WAIT) => Ok(Self(wait)),
            Ok(_) => Err(format!("bad wait: longer than {LONGEST_WAIT:?}")),
            Err(why) => Err(format!("bad wait: {why}")),
        }
    }
}

impl NoInput {
    fn read(request: &HttpRequest) -> Result<Self, String> {
        if has_body(request) || !request.query_string().is_empty() {
            return Err("this route takes no parameters and no body".into());
        }
        Ok(Self)
    }
}

impl NoParameters {
    fn read(request: &HttpRequest) -> Result<Self, String> {
        match request.query_string() {
            "" => Ok(Self),
            _ => Err("this route takes a body, and no parameters".into()),
        }
    }
}

/// The value of each of `names`. Any other parameter is an error, and so is a repeated one.
fn parameters<const N: usize>(
    request: &HttpRequest,
    names: [&str; N],
) -> Result<[Option<String>; N], String> {
    let mut values = [const { None }; N];
    for (name, value) in query(request) {
        let Some(index) = names.iter().position(|known| *known == name) else {
            let known = names.join("`, `");
            return Err(format!(
                "unknown parameter `{name}`; this route takes `{known}`"
            ));
        };
        if values[index].replace(value.into_owned()).is_some() {
            return Err(format!("`{name}` is given twice"));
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

macro_rules! extractors {
    ($($input:ty),*) => {$(
        impl FromRequest for $input {
            type Error = ApiError;
            type Future = Ready<Result<Self, ApiError>>;

            fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
                ready(Self::read(request).map_err(ApiError::BadInput))
            }
        }
    )*};
}

extractors!(Id, BanDuration, Paging, Wait, NoInput, NoParameters);
