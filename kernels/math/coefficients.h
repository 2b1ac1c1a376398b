/* Written by scripts/derive_coefficients.py. Lowest power first. Each error is that of
 * the rounded polynomial in exact arithmetic; w is -2 ln(4 Phi(z) (1 - Phi(z))). */
#pragma once

/* clang-format off */

/* -2 ln(1 + x) / x on [-0.2929, 0.4143]: error 3.0e-08 */
#define LOG32_TERMS \
    -0x1p+1F, 0x1.fffffap-1F, -0x1.5556f2p-1F, \
    0x1.0004a4p-1F, -0x1.98d32p-2F, 0x1.535cf2p-2F, \
    -0x1.31822p-2F, 0x1.2500fap-2F, -0x1.65c6b2p-3F

/* sin(t pi/2) / t, x = t^2 on [0, 1]: error 2.8e-08 */
#define SIN32_TERMS \
    0x1.921fb6p+0F, -0x1.4abbd8p-1F, 0x1.466b28p-4F, \
    -0x1.32805ap-8F, 0x1.408078p-13F

/* cos(t pi/2), x = t^2 on [0, 1]: error 5.4e-08 */
#define COS32_TERMS \
    0x1p+0F, -0x1.3bd3bp+0F, 0x1.03bdap-2F, \
    -0x1.550324p-6F, 0x1.c2ab86p-11F

/* exp(x) on [-0.3467, 0.3467]: error 3.1e-09 */
#define EXP32_TERMS \
    0x1p+0F, 0x1p+0F, 0x1.fffffcp-2F, \
    0x1.555492p-3F, 0x1.5558aap-5F, 0x1.123982p-7F, \
    0x1.6a53eep-10F

/* z / (Phi(z) - 1/2), x = w - 4.5 on [-4.5, 4.5]: error 5.2e-08 */
#define QUANTILE32_CENTRE_TERMS \
    0x1.049432p+2F, 0x1.67d682p-2F, -0x1.246ec2p-9F, \
    -0x1.1104b8p-11F, 0x1.479bd4p-15F, 0x1.07dcf4p-24F, \
    -0x1.8d5cap-23F, 0x1.496b6cp-27F, 0x1.dbc3c6p-32F, \
    -0x1.218b2cp-34F

/* z / (Phi(z) - 1/2), x = sqrt(w) - 4.5 on [-1.5, 1.5]: error 4.3e-08 */
#define QUANTILE32_TAIL_TERMS \
    0x1.10ef5ep+3F, 0x1.012526p+1F, 0x1.1ff9a6p-7F, \
    -0x1.27e176p-8F, 0x1.1fdd0cp-9F, -0x1.1492e2p-10F, \
    0x1.c156e2p-12F, -0x1.73ea2p-14F, -0x1.9835a8p-16F, \
    0x1.bc33d4p-17F

/* z / (Phi(z) - 1/2), x = sqrt(w) - 9.5 on [-3.5, 3.5]: error 4.0e-08 */
#define QUANTILE32_FAR_TERMS \
    0x1.29f5f4p+4F, 0x1.02466p+1F, -0x1.7d564ep-11F, \
    -0x1.39e89ep-19F, 0x1.996a5cp-18F, -0x1.163754p-20F, \
    0x1.5482a8p-23F, -0x1.e8d98ep-26F, 0x1.8ddf6ep-29F

/* -4 (atanh(s) / s - 1) / x, x = s^2 on [0, 0.02945]: error 1.2e-18 */
#define LOG64_TERMS \
    -0x1.5555555555592p+0, -0x1.999999997feb5p-1, -0x1.24924941e94edp-1, \
    -0x1.c71c520c1d418p-2, -0x1.74663eef81974p-2, -0x1.39a1ad8251057p-2, \
    -0x1.2f0650b20a3e7p-2

/* sin(t pi/2) / t, x = t^2 on [0, 1]: error 3.9e-17 */
#define SIN64_TERMS \
    0x1.921fb54442d18p+0, -0x1.4abbce625be39p-1, 0x1.466bc67759fcap-4, \
    -0x1.32d2cce5e651ap-8, 0x1.5078346aa433fp-13, -0x1.e307419a8cf2ep-19, \
    0x1.e8f01feb0a717p-25, -0x1.6f0489a3a7248p-31, 0x1.8f874e9d138a5p-38

/* cos(t pi/2), x = t^2 on [0, 1]: error 5.5e-18 */
#define COS64_TERMS \
    0x1p+0, -0x1.3bd3cc9be45dcp+0, 0x1.03c1f081b59a7p-2, \
    -0x1.55d3c7e3c0267p-6, 0x1.e1f506815e381p-11, -0x1.a6d1efd029ef3p-16, \
    0x1.f9d2561ecddedp-22, -0x1.b695b651dce16p-28, 0x1.167c2b6e9e162p-34

/* exp(x) on [-0.3467, 0.3467]: error 3.7e-18 */
#define EXP64_TERMS \
    0x1p+0, 0x1p+0, 0x1.000000000000ap-1, \
    0x1.5555555555503p-3, 0x1.55555555506a6p-5, 0x1.11111111257dap-7, \
    0x1.6c16c1847e13fp-10, 0x1.a01a01365d7d8p-13, 0x1.a01999488a3e9p-16, \
    0x1.71df0abcc1e2bp-19, 0x1.28ae137e88fafp-22, 0x1.ada93171fe502p-26

/* z / (Phi(z) - 1/2), x = w - 4.5 on [-4.5, 4.5]: error 4.5e-17 */
#define QUANTILE64_CENTRE_TERMS \
    0x1.0494328c11f68p+2, 0x1.67d684b8bd0d8p-2, -0x1.247225e75bce2p-9, \
    -0x1.110805d061a9ap-11, 0x1.47c6a064d6d5fp-15, 0x1.18e0cb8f34351p-24, \
    -0x1.901f3e5943fbap-23, 0x1.43636d01e3cc8p-27, 0x1.e65e91f6e331ap-32, \
    -0x1.325f1b8600738p-34, 0x1.5c905c997ea1bp-40, 0x1.4ca4543307c0cp-42, \
    -0x1.7b94dab35050fp-46, -0x1.1a6ebced610b3p-51, 0x1.3631ec0f03f58p-53, \
    -0x1.2c91f96d135eep-58, -0x1.3190e69c4a597p-61, 0x1.b3eada679f9ecp-65, \
    0x1.e2b2fde4c5549p-71, -0x1.32fa5be7f658ap-72, 0x1.58ebae7808e81p-79, \
    0x1.bc0e5a36dead2p-81

/* z / (Phi(z) - 1/2), x = sqrt(w) - 4.5 on [-1.5, 1.5]: error 9.8e-17 */
#define QUANTILE64_TAIL_TERMS \
    0x1.10ef5de30a2adp+3, 0x1.0125232d4a4d4p+1, 0x1.1fd4e64191f6cp-7, \
    -0x1.27cb2cc5813f7p-8, 0x1.229fa9f9dc033p-9, -0x1.14d47f5534e25p-10, \
    0x1.a07be1ddf5317p-12, -0x1.741ba622b04e2p-14, -0x1.4eee7209082e7p-18, \
    0x1.b1993a07ddbbep-17, -0x1.486234bec3e67p-18, 0x1.1c03e016e73fdp-21, \
    0x1.4fb58ae0783d3p-22, -0x1.67b7c889dc541p-23, 0x1.fd3c7ecb11743p-26, \
    0x1.5fb11de45895dp-28, -0x1.300a056a36facp-28, 0x1.2b308513a5c7fp-30, \
    -0x1.2a3057a5ddfedp-36, -0x1.6b5fdf654eafep-34, 0x1.510f78e1bd81dp-35, \
    -0x1.0e4c5dcdbabc2p-37, -0x1.67577d031642ep-39, 0x1.a630fc5035705p-40, \
    0x1.7305ab63e305dp-46, -0x1.5a8d83670bcaep-44

/* z / (Phi(z) - 1/2), x = sqrt(w) - 10 on [-4, 4.5]: error 7.6e-17 */
#define QUANTILE64_FAR_TERMS \
    0x1.3a199bd2e6c29p+4, 0x1.022e8dd64ded6p+1, -0x1.7afc33ebd92ebp-11, \
    0x1.09f48528289ep-17, 0x1.051c092857452p-18, -0x1.9034199afff4cp-21, \
    0x1.b639eda4336a8p-24, -0x1.a6da224342c03p-27, 0x1.7d3b70fe54abep-30, \
    -0x1.48f4388dc95b7p-33, 0x1.12d8d3c815e3dp-36, -0x1.c32d03fdd95ep-40, \
    0x1.718ddd296920dp-43, -0x1.f0c92cdfd302p-47, 0x1.1086fcc179363p-51, \
    -0x1.d0d4362216befp-52, 0x1.78dd2757f96d2p-53, 0x1.a6ac2a26c4044p-56, \
    -0x1.15c1f8b882647p-56, -0x1.93ae3f7b58aefp-60, 0x1.3a33a26184279p-60, \
    0x1.0d25708773c36p-65, -0x1.c594adee8c801p-65, 0x1.17efece63c61ap-70, \
    0x1.9a22a1e9f3b42p-70, -0x1.df08ac185ed43p-74, -0x1.eb37407742a7ap-77, \
    0x1.945df0e640517p-80

/* clang-format on */
