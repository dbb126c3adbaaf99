//! Jobs, statements and access control: the API behind every interface.
