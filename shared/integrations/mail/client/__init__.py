"""The code that reading and sending mail share: sockets, sign-in, IMAP, header parsing and errors."""
