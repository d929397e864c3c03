//! WebSocket frames, as far as the generator and the floor need them.

use bytes::{Buf, BytesMut};

pub const TEXT: u8 = 1;
pub const BINARY: u8 = 2;
pub const CLOSE: u8 = 8;
pub const PING: u8 = 9;

const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
const MASK: [u8; 4] = [0x3a, 0x91, 0xc4, 0x5d];

/// A whole message as a client sends it.
pub fn from_client(opcode: u8, payload: &[u8]) -> Vec<u8> {
    let mut frame = header(opcode, MASKED, payload.len());
    frame.extend_from_slice(&MASK);
    let start = frame.len();
    frame.extend_from_slice(payload);
    apply_mask(&mut frame[start..], MASK);
    frame
}

/// A whole text message as a server sends it.
pub fn from_server(payload: &[u8]) -> Vec<u8> {
    let mut frame = header(TEXT, 0, payload.len());
    frame.extend_from_slice(payload);
    frame
}

/// Takes the first frame's opcode and payload out of `input`, once all of it is there.
pub fn take(input: &mut BytesMut) -> Option<(u8, BytesMut)> {
    let mut rest = &input[..];
    let [first, second] = rest.try_get_u16().ok()?.to_be_bytes();
    let length = match second & !MASKED {
        126 => rest.try_get_u16().ok()?.into(),
        127 => rest.try_get_u64().ok()? as usize,
        short => short.into(),
    };
    let mask = match second & MASKED {
        0 => None,
        _ => Some(rest.try_get_u32().ok()?.to_be_bytes()),
    };
    if rest.len() < length {
        return None;
    }

    input.advance(input.len() - rest.len());
    let mut payload = input.split_to(length);
    if let Some(mask) = mask {
        apply_mask(&mut payload, mask);
    }
    Some((first & 0x0f, payload))
}

fn header(opcode: u8, masked: u8, length: usize) -> Vec<u8> {
    let mut frame = Vec::with_capacity(14 + length);
    frame.push(FINAL | opcode);
    match length {
        0..126 => frame.push(masked | length as u8),
        126..=0xffff => {
            frame.push(masked | 126);
            frame.extend((length as u16).to_be_bytes());
        }
        _ => {
            frame.push(masked | 127);
            frame.extend((length as u64).to_be_bytes());
        }
    }
    frame
}

fn apply_mask(payload: &mut [u8], mask: [u8; 4]) {
    for word in payload.chunks_mut(4) {
        word.iter_mut()
            .zip(mask)
            .for_each(|(byte, key)| *byte ^= key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_taken_only_when_whole() {
        for length in [0, 125, 126, 65_535, 65_536] {
            let payload = vec![7; length];
            for frame in [from_client(TEXT, &payload), from_server(&payload)] {
                let (last, rest) = frame.split_last().unwrap();
                let mut input = BytesMut::from(rest);
                assert_eq!(take(&mut input), None);

                input.extend([*last]);
                assert_eq!(take(&mut input), Some((TEXT, payload[..].into())));
                assert!(input.is_empty());
            }
        }
    }
}
