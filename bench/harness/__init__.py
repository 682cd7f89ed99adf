"""What every section shares: cases, peers, timing, memory, the machine and the report."""
