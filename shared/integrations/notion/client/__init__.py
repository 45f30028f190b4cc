"""The Notion API client and the models of its responses. Only `api` imports the `notion_client` library."""
