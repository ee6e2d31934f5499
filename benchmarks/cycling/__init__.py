"""A small forecast system, cycled every six hours, in which thinning methods are judged by the analyses they lead to.

A model run is declared to be the truth (`atmosphere`). A satellite measures it with errors (`satellite`). Each
contender thins the measurements (`contenders`), 3D-Var merges what is left with the last forecast (`assimilation`),
and a forecast from that analysis starts the next cycle (`experiment`). The only code of tsvr's that takes part is
`thinning.thin`.
"""
