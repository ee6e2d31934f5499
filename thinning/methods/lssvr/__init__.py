"""The default method: a sparse least-squares support-vector regression in each cell.

`planning` learns the kernel and prepares the jobs. `rounds` sends them to the workers, where `choosing` picks the
points and `refitting` fits on them. `values` turns the fits into what is written. The manual defines
the terms, in the glossary of docs/method/method.md and under "Words in the code" in docs/method/architecture.md.
"""
