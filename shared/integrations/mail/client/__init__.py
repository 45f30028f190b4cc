"""What reading and sending mail have in common: addresses, headers, credentials and IMAP."""
