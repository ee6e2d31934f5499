"""A small forecast system, cycled every six hours, in which thinning methods are judged by the analyses they lead to.

A model run is declared to be the truth (`atmosphere`). A satellite measures it with errors (`satellite`). tsvr
(`ours`) or one of the `rivals` thins the measurements, what is left is merged with the last forecast (`assimilation`),
and a forecast from that analysis starts the next cycle (`experiment`). Each of the `cases` sets the experiment's
options to make one kind of system. The only code of tsvr's that takes part is `thinning.thin`.
"""
