//! The protobuf codec, with small buffers.

use std::marker::PhantomData;

use prost::{
    Message,
    bytes::{Buf, Bytes},
};
use tonic::{
    Status,
    codec::{BufferSettings, Codec, DecodeBuf, Decoder},
};
use tonic_prost::{ProstCodec, ProstEncoder};

/// Most messages take a few hundred bytes, and a controller has two buffers for each node.
const BUFFER_BYTES: usize = 1 << 10;
const FLUSH_AFTER_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct SmallCodec<T, U>(PhantomData<(T, U)>);

impl<T: Message + 'static, U: Message + Default + 'static> Codec for SmallCodec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = SmallDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstCodec::<T, U>::raw_encoder(BufferSettings::new(BUFFER_BYTES, FLUSH_AFTER_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        SmallDecoder { last: Bytes::new(), message: PhantomData }
    }
}

pub(crate) struct SmallDecoder<U> {
    /// tonic would reuse its buffer at the largest size that it ever had. While a part of that is
    /// held here, it takes a new one of the size that it needs.
    last: Bytes,
    message: PhantomData<U>,
}

impl<U: Message + Default> Decoder for SmallDecoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        self.last = buffer.copy_to_bytes(buffer.remaining());
        U::decode(&*self.last).map(Some).map_err(|error| Status::internal(error.to_string()))
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(BUFFER_BYTES, FLUSH_AFTER_BYTES)
    }
}
