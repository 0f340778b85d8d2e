"""The Gymnasium environment, single and batched. Importing this package registers it."""

import gymnasium

gymnasium.register(
    "altrans/WritingEdit-v0",
    entry_point="altrans.envs.single_env:WritingEditEnv",
    vector_entry_point="altrans.envs.vector_env:BatchedWritingEditEnv",
)
