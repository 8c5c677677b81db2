# The API keys of ../llm.yaml, as hashes. "stint apikey" adds them here.
