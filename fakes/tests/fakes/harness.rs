//! A fake built from TOML, and a client that holds its credential.

use std::sync::{Arc, LazyLock};

use backlot_clock::Clock;
use backlot_fakes::sigv4::Authorization;
use backlot_fakes::{
    Answer, Call, Fake, FakeSpec, Frame, Kind, Minted, Observation, RequestView, Session, Setup,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use futures_util::TryStreamExt;
use http::{HeaderMap, Request};
use parking_lot::Mutex;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};

/// An RSA key takes a while to make, so the tests share one.
static SERVICE_ACCOUNT: LazyLock<Minted> =
    LazyLock::new(|| Kind::Vertex.mint(&FakeSpec::default()).unwrap());

pub struct Bench {
    pub fake: Arc<dyn Fake>,
    pub credential: Minted,
    kind: Kind,
    seen: Arc<Mutex<Vec<Observation>>>,
    token: Option<String>,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub frames: Vec<Frame>,
    pub id: Option<backlot_fakes::ReplyId>,
    pub session: Option<Box<dyn Session>>,
}

impl Bench {
    /// `[fake.NAME]` with this table.
    pub fn new(name: &str, table: &str) -> Self {
        let spec: FakeSpec = toml::from_str(table).unwrap();
        assert_eq!(spec.validate(name), []);
        let kind = spec.kind_of(name).unwrap();
        let credential = match kind {
            Kind::Vertex => SERVICE_ACCOUNT.clone(),
            _ => kind.mint(&spec).unwrap(),
        };
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = seen.clone();
        let setup = Setup {
            name: name.into(),
            credential: spec.credential_of(name).map(|_| credential.clone()),
            observer: Arc::new(move |observation| sink.lock().push(observation)),
            clock: Clock::real(),
        };
        let mut bench = Self {
            fake: backlot_fakes::build(&spec, setup).unwrap(),
            credential,
            kind,
            seen,
            token: None,
        };
        if kind == Kind::Vertex {
            let token = bench.exchange(&bench.jwt(&bench.claims())).json();
            bench.token = token["access_token"].as_str().map(Into::into);
        }
        bench
    }

    /// Posts JSON with the right credential.
    pub fn post(&self, url: &str, body: &Value) -> Reply {
        self.send(self.authorized(request("POST", url, body.to_string())))
    }

    pub fn get(&self, url: &str) -> Reply {
        self.send(self.authorized(request("GET", url, "")))
    }

    pub fn send(&self, request: Request<Bytes>) -> Reply {
        answer(self.fake.clone().receive(request))
    }

    pub fn authorized(&self, request: Request<Bytes>) -> Request<Bytes> {
        let key = self.token.as_ref().unwrap_or(&self.credential.value);
        match self.kind {
            Kind::Bedrock if self.credential.identity.is_some() => self.signed(request, |_| {}),
            Kind::Anthropic => {
                with(with(request, "x-api-key", key), "anthropic-version", "2023-06-01")
            }
            _ => with(request, "authorization", &format!("Bearer {key}")),
        }
    }

    /// Signs for Bedrock, after `adjust` has had its way with the scope.
    pub fn signed(
        &self,
        request: Request<Bytes>,
        adjust: fn(&mut Authorization),
    ) -> Request<Bytes> {
        let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let request = with(request, "x-amz-date", &now);
        let mut authorization = Authorization {
            key_id: self.credential.identity.clone().unwrap(),
            date: now[..8].into(),
            region: "us-east-1".into(),
            service: "bedrock".into(),
            signed_headers: vec!["host".into(), "x-amz-date".into()],
            signature: String::new(),
        };
        adjust(&mut authorization);
        let view = RequestView::from_http(&request);
        let header = authorization.sign(&view.signable(), &self.credential.value);
        with(request, "authorization", &header.to_string())
    }

    pub fn claims(&self) -> Value {
        let now = jiff::Timestamp::now().as_second();
        json!({
            "iss": self.credential.identity, "aud": "https://oauth2.googleapis.com/token",
            "scope": "https://www.googleapis.com/auth/cloud-platform", "iat": now, "exp": now + 3600,
        })
    }

    /// A JWT signed with the key from the service account's file.
    pub fn jwt(&self, claims: &Value) -> String {
        let file: Value = serde_json::from_str(&self.credential.files[0].content).unwrap();
        let pem = file["private_key"].as_str().unwrap().lines();
        let der: String = pem.filter(|line| !line.starts_with("--")).collect();
        let der = base64::engine::general_purpose::STANDARD.decode(der).unwrap();
        let key = RsaKeyPair::from_pkcs8(&der).unwrap();
        let parts = [&json!({ "alg": "RS256" }), claims];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; key.public().modulus_len()];
        let random = ring::rand::SystemRandom::new();
        key.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).unwrap();
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }

    pub fn exchange(&self, jwt: &str) -> Reply {
        let form =
            format!("grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion={jwt}");
        self.send(request("POST", "https://oauth2.googleapis.com/token", form))
    }

    pub fn seen(&self) -> Vec<Observation> {
        self.seen.lock().clone()
    }

    /// The ids of the rules that were broken.
    pub fn violations(&self) -> Vec<String> {
        let rule = |observation| match observation {
            Observation::Violation { rule, .. } => Some(rule),
            _ => None,
        };
        self.seen().into_iter().filter_map(rule).collect()
    }
}

pub fn request(method: &str, url: &str, body: impl Into<Vec<u8>>) -> Request<Bytes> {
    let request = Request::builder().method(method).uri(url);
    let request = request.header("content-type", "application/json");
    request.body(body.into().into()).unwrap()
}

pub fn with(mut request: Request<Bytes>, name: &'static str, value: &str) -> Request<Bytes> {
    request.headers_mut().insert(name, value.parse().unwrap());
    request
}

pub fn answer(call: Box<dyn Call>) -> Reply {
    read(block_on(call.answer()))
}

pub fn read(answer: Answer) -> Reply {
    Reply {
        status: answer.status.as_u16(),
        headers: answer.headers,
        frames: block_on(answer.frames.try_collect()).unwrap(),
        id: answer.reply,
        session: answer.session,
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().build().unwrap().block_on(future)
}

impl Reply {
    pub fn text(&self) -> String {
        let frames = self.frames.iter();
        frames.map(|frame| String::from_utf8_lossy(&frame.bytes)).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The JSON of each frame that has some, whatever the framing around it.
    pub fn events(&self) -> Vec<Value> {
        let event = |frame: &Frame| {
            let start = frame.bytes.windows(2).position(|pair| pair == b"{\"")?;
            let mut values =
                serde_json::Deserializer::from_slice(&frame.bytes[start..]).into_iter();
            values.next()?.ok()
        };
        self.frames.iter().filter_map(event).collect()
    }

    #[track_caller]
    pub fn is(&self, status: u16, text: &str) -> &Self {
        let body = self.text();
        assert!(
            self.status == status && body.contains(text),
            "not {status} with {text:?}: {} {body}",
            self.status
        );
        self
    }
}
