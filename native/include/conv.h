/* convolt's C interface, which has the convolutions of the Kunpeng Math Library's conv.h.
 *
 * Arrays are dense:
 *   input   batch x inputChannels x inputHeight x inputWidth
 *   kernel  outputChannels x inputChannels x kernelHeight x kernelWidth, not flipped
 *   bias    outputChannels, or NULL for none
 *   output  batch x outputChannels x outputHeight x outputWidth, where
 *     outputHeight =
 *       (inputHeight + 2 * padHeight - dilationY * (kernelHeight - 1) - 1) / strideY + 1
 *
 * A bad call leaves the output untouched and sets convolt_last_error(). All functions may be called
 * from many threads at once. */
#ifndef CONVOLT_CONV_H
#define CONVOLT_CONV_H

/* Clang knows __fp16 everywhere, and GCC only on Arm. */
#if !defined(__clang__) && !defined(__ARM_FP16_FORMAT_IEEE) && !defined(__fp16)
#if defined(__FLT16_MAX__)
__extension__ typedef _Float16 __fp16;
#else
/* Before GCC 12 there is no such arithmetic. A struct keeps numbers from being misread as bits. */
typedef struct {
  unsigned short bits;
} __fp16;
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* On x86, Clang before 15 converts __fp16 through these functions. GCC's runtime library, which it
 * links, lacks two of them and has the third with another calling convention. */
#if defined(__clang__) && __clang_major__ < 15 && defined(__x86_64__) && defined(__linux__)
#define CONVOLT_HELPER __attribute__((weak, visibility("hidden")))
CONVOLT_HELPER float __gnu_h2f_ieee(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent ? (1024.0f + fraction) * (1 << (exponent - 1)) : fraction;
  if (exponent == 31) size = fraction ? __builtin_nanf("") : __builtin_inff();
  return (bits >> 15 ? -size : size) / (1 << 24);
}
CONVOLT_HELPER unsigned short __truncdfhf2(double value) {
  double units = __builtin_fabs(value) * (1 << 24);
  int bits = __builtin_signbit(value) ? 0x8000 : 0, whole;
  if (!(__builtin_fabs(value) < 65520)) return bits | (__builtin_isnan(value) ? 0x7e00 : 0x7c00);
  for (; units >= 2048; units /= 2) bits += 1024;
  whole = (int)units;
  return bits + whole + (whole % 2 ? units - whole >= 0.5 : units - whole > 0.5);
}
CONVOLT_HELPER unsigned short __gnu_f2h_ieee(float value) { return __truncdfhf2(value); }
#undef CONVOLT_HELPER
#endif

#if defined(__GNUC__)
#pragma GCC visibility push(default)
#endif

/* Why this thread's last convolution failed, or NULL if it succeeded. Valid until its next one. */
const char* convolt_last_error(void);

/* The fastest algorithm for the geometry. */
void conv2d_fp32(const float* input, int batch, int inputChannels, int inputHeight, int inputWidth,
                 const float* kernel, int kernelHeight, int kernelWidth, int strideY, int strideX,
                 int padHeight, int padWidth, int dilationY, int dilationX, const float* bias,
                 float* output, int outputChannels);
void conv2d_fp16(const __fp16* input, int batch, int inputChannels, int inputHeight, int inputWidth,
                 const __fp16* kernel, int kernelHeight, int kernelWidth, int strideY, int strideX,
                 int padHeight, int padWidth, int dilationY, int dilationX, const __fp16* bias,
                 __fp16* output, int outputChannels);

/* Direct summation, which is exact on small whole numbers. */
void conv2d_direct_fp32(const float* input, int batch, int inputChannels, int inputHeight,
                        int inputWidth, const float* kernel, int kernelHeight, int kernelWidth,
                        int strideY, int strideX, int padHeight, int padWidth, int dilationY,
                        int dilationX, const float* bias, float* output, int outputChannels);
void conv2d_direct_fp16(const __fp16* input, int batch, int inputChannels, int inputHeight,
                        int inputWidth, const __fp16* kernel, int kernelHeight, int kernelWidth,
                        int strideY, int strideX, int padHeight, int padWidth, int dilationY,
                        int dilationX, const __fp16* bias, __fp16* output, int outputChannels);

/* The same: the direct kernels are matrix products that never unfold their input. */
void conv2d_gemm_fp32(const float* input, int batch, int inputChannels, int inputHeight,
                      int inputWidth, const float* kernel, int kernelHeight, int kernelWidth,
                      int strideY, int strideX, int padHeight, int padWidth, int dilationY,
                      int dilationX, const float* bias, float* output, int outputChannels);
void conv2d_gemm_fp16(const __fp16* input, int batch, int inputChannels, int inputHeight,
                      int inputWidth, const __fp16* kernel, int kernelHeight, int kernelWidth,
                      int strideY, int strideX, int padHeight, int padWidth, int dilationY,
                      int dilationX, const __fp16* bias, __fp16* output, int outputChannels);

/* Tiled FFT, without dilation. Where it cannot serve, the fastest algorithm does. */
void conv2d_fft_fp32(const float* input, int batch, int inputChannels, int inputHeight,
                     int inputWidth, const float* kernel, int kernelHeight, int kernelWidth,
                     int strideY, int strideX, int padHeight, int padWidth, const float* bias,
                     float* output, int outputChannels);
void conv2d_fft_fp16(const __fp16* input, int batch, int inputChannels, int inputHeight,
                     int inputWidth, const __fp16* kernel, int kernelHeight, int kernelWidth,
                     int strideY, int strideX, int padHeight, int padWidth, const __fp16* bias,
                     __fp16* output, int outputChannels);

/* Winograd, without stride or dilation. Where it cannot serve, the fastest algorithm does. */
void conv2d_winograd_fp32(const float* input, int batch, int inputChannels, int inputHeight,
                          int inputWidth, const float* kernel, int kernelHeight, int kernelWidth,
                          int padHeight, int padWidth, const float* bias, float* output,
                          int outputChannels);
void conv2d_winograd_fp16(const __fp16* input, int batch, int inputChannels, int inputHeight,
                          int inputWidth, const __fp16* kernel, int kernelHeight, int kernelWidth,
                          int padHeight, int padWidth, const __fp16* bias, __fp16* output,
                          int outputChannels);

/* The same five in one dimension, on arrays of (batch, channels, length). */
void conv1d_fp32(const float* input, int batch, int inputChannels, int inputLength,
                 const float* kernel, int kernelLength, int stride, int padLength, int dilation,
                 const float* bias, float* output, int outputChannels);
void conv1d_fp16(const __fp16* input, int batch, int inputChannels, int inputLength,
                 const __fp16* kernel, int kernelLength, int stride, int padLength, int dilation,
                 const __fp16* bias, __fp16* output, int outputChannels);

void conv1d_direct_fp32(const float* input, int batch, int inputChannels, int inputLength,
                        const float* kernel, int kernelLength, int stride, int padLength,
                        int dilation, const float* bias, float* output, int outputChannels);
void conv1d_direct_fp16(const __fp16* input, int batch, int inputChannels, int inputLength,
                        const __fp16* kernel, int kernelLength, int stride, int padLength,
                        int dilation, const __fp16* bias, __fp16* output, int outputChannels);

void conv1d_gemm_fp32(const float* input, int batch, int inputChannels, int inputLength,
                      const float* kernel, int kernelLength, int stride, int padLength,
                      int dilation, const float* bias, float* output, int outputChannels);
void conv1d_gemm_fp16(const __fp16* input, int batch, int inputChannels, int inputLength,
                      const __fp16* kernel, int kernelLength, int stride, int padLength,
                      int dilation, const __fp16* bias, __fp16* output, int outputChannels);

void conv1d_fft_fp32(const float* input, int batch, int inputChannels, int inputLength,
                     const float* kernel, int kernelLength, int stride, int padLength,
                     const float* bias, float* output, int outputChannels);
void conv1d_fft_fp16(const __fp16* input, int batch, int inputChannels, int inputLength,
                     const __fp16* kernel, int kernelLength, int stride, int padLength,
                     const __fp16* bias, __fp16* output, int outputChannels);

void conv1d_winograd_fp32(const float* input, int batch, int inputChannels, int inputLength,
                          const float* kernel, int kernelLength, int padLength, const float* bias,
                          float* output, int outputChannels);
void conv1d_winograd_fp16(const __fp16* input, int batch, int inputChannels, int inputLength,
                          const __fp16* kernel, int kernelLength, int padLength, const __fp16* bias,
                          __fp16* output, int outputChannels);

#if defined(__GNUC__)
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
