use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, DevicePtr};

use crate::ModelError;

/// Bytes on the device. Kernels take its address, which is 0 while it is empty.
#[derive(Default)]
pub(super) struct Memory {
    slice: Option<CudaSlice<u8>>,
    pub address: u64,
}

impl Memory {
    pub fn holding<T: bytemuck::Pod>(stream: &Arc<CudaStream>, values: &[T]) -> Result<Memory, ModelError> {
        let mut memory = Memory::default();
        memory.allocate(stream, size_of_val(values))?;
        memory.write(stream, bytemuck::cast_slice(values))?;
        Ok(memory)
    }

    /// Replaces the contents with zeros.
    pub fn allocate(&mut self, stream: &Arc<CudaStream>, bytes: usize) -> Result<(), ModelError> {
        *self = Memory::default();
        let slice = stream.alloc_zeros::<u8>(bytes)?;
        self.address = slice.device_ptr(stream).0;
        self.slice = Some(slice);
        Ok(())
    }

    /// The contents are lost if it has to grow.
    pub fn reserve(&mut self, stream: &Arc<CudaStream>, bytes: usize) -> Result<(), ModelError> {
        if self.slice.as_ref().map_or(0, CudaSlice::len) < bytes {
            self.allocate(stream, bytes + bytes / 2)?;
        }
        Ok(())
    }

    pub fn write(&mut self, stream: &Arc<CudaStream>, bytes: &[u8]) -> Result<(), ModelError> {
        self.reserve(stream, bytes.len())?;
        Ok(self.slice.as_mut().map_or(Ok(()), |slice| stream.memcpy_htod(bytes, slice))?)
    }

    /// Waits for the stream's work.
    pub fn read(&self, stream: &Arc<CudaStream>, bytes: &mut [u8]) -> Result<(), ModelError> {
        if let Some(slice) = &self.slice {
            stream.memcpy_dtoh(&slice.slice(..bytes.len()), bytes)?;
        }
        Ok(stream.synchronize()?)
    }
}
