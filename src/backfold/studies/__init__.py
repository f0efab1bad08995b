"""Work that fits and scores many models: bench, compare, improve and posterior diagnostics."""
