//! Dot product and AXPY, for operands that are too small or too irregular to pack.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

pub fn compute_dot_product(a: &[f32], b: &[f32]) -> f32 {
    struct DotProductOp<'a>(&'a [f32], &'a [f32]);
    impl SimdOp for DotProductOp<'_> {
        type Output = f32;

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) -> f32 {
            let floats = isa.f32();
            // Two independent accumulators hide the FMA latency.
            let [mut a, mut b] = [self.0, self.1].map(|values| values.chunks_exact(2 * floats.len()));
            let mut sums = [floats.zero(); 2];
            for (a, b) in a.by_ref().zip(b.by_ref()) {
                let (a, b) = (floats.load_many::<2>(a), floats.load_many::<2>(b));
                sums = [floats.mul_add(a[0], b[0], sums[0]), floats.mul_add(a[1], b[1], sums[1])];
            }
            let remainder_sum: f32 = a.remainder().iter().zip(b.remainder()).map(|(a, b)| a * b).sum();
            floats.sum(floats.add(sums[0], sums[1])) + remainder_sum
        }
    }
    DotProductOp(a, b).dispatch()
}

pub fn add_scaled(sum: &mut [f32], scale: f32, values: &[f32]) {
    struct AddScaledOp<'a>(&'a mut [f32], f32, &'a [f32]);
    impl SimdOp for AddScaledOp<'_> {
        type Output = ();

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) {
            for (sum, value) in self.0.iter_mut().zip(self.2) {
                *sum += self.1 * value;
            }
        }
    }
    AddScaledOp(sum, scale, values).dispatch()
}
