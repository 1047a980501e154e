"""`npulab translate`: from Python kernels to Ascend C, by Huawei's own pyasc."""
