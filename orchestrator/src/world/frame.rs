//! The fakes and the network do not know each other, so each has a type for a frame.

use backlot_fakes as fakes;
use backlot_netns as network;

pub(super) fn for_the_network(frame: fakes::Frame) -> network::Frame {
    let form = match frame.form {
        fakes::Form::Text => network::Form::Text,
        fakes::Form::Binary => network::Form::Binary,
        fakes::Form::Close(close) => network::Form::Close(close),
    };
    network::Frame { form, ..network::Frame::new(frame.bytes, frame.is_event) }
}

pub(super) fn for_fakes(frame: network::Frame) -> fakes::Frame {
    let form = match frame.form {
        network::Form::Text => fakes::Form::Text,
        network::Form::Binary => fakes::Form::Binary,
        network::Form::Close(close) => fakes::Form::Close(close),
    };
    fakes::Frame { bytes: frame.bytes, is_event: frame.is_event, form }
}
