//! Calls that the world turns down without asking a script.

use backlot_fakes::{Answer, Call, Class, ErrorKind, ErrorReply, RequestView};
use futures_util::future::BoxFuture;
use http::StatusCode;

/// A request to a host that no fake declares. A quick 404 is what clients take best.
pub(super) struct Undeclared(pub RequestView);

impl Call for Undeclared {
    fn class(&self) -> Class {
        Class::Other
    }

    fn view(&self) -> &RequestView {
        &self.0
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        let body = "backlot: no fake declares this host\n";
        Answer::whole(StatusCode::NOT_FOUND, "text/plain", body).ready()
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        Answer::error(error)
    }
}

/// A request whose body was too large to read. It gets its vendor's 413.
pub(super) struct Oversized(pub Box<dyn Call>);

impl Call for Oversized {
    fn class(&self) -> Class {
        self.0.class()
    }

    fn view(&self) -> &RequestView {
        self.0.view()
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        self.0.fail(&ErrorKind::TooLarge.into()).ready()
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        self.0.fail(error)
    }
}
