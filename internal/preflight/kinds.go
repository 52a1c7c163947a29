package preflight

const kindUnmatchedAccept = "unmatched-accept"
