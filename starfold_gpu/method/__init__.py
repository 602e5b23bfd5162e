"""The Starfold method: copies, scores, the search, refits and the consensus."""
