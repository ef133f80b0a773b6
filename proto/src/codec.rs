//! The protobuf codec, with small buffers.

use prost::Message;
use tonic::codec::{BufferSettings, Codec};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

/// Most messages take a few hundred bytes, and a controller has two buffers for each node.
const BUFFER_BYTES: usize = 1 << 10;
const FLUSH_AFTER_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct SmallCodec<T, U>(std::marker::PhantomData<(T, U)>);

impl<T: Message + 'static, U: Message + Default + 'static> Codec for SmallCodec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = ProstDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstCodec::<T, U>::raw_encoder(BufferSettings::new(BUFFER_BYTES, FLUSH_AFTER_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstCodec::<T, U>::raw_decoder(BufferSettings::new(BUFFER_BYTES, FLUSH_AFTER_BYTES))
    }
}
