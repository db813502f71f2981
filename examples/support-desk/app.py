"""The shop's side of a conversation. Usage: python app.py CUSTOMER MESSAGE"""

import os
import sys

from openai import OpenAI

customer, message = sys.argv[1:]
client = OpenAI(
    base_url=os.environ["DAGO_ENDPOINT"] + "/v1",
    api_key=os.environ["SHOP_KEY"],
    # dago trusts this name, so a real shop takes it from the customer's login.
    default_headers={"Dago-User": customer},
)
response = client.responses.create(model=os.environ.get("SHOP_AGENT", "support"), input=message)
if response.output_text:
    print(response.output_text)
for item in response.output:
    if item.type == "mcp_approval_request":
        print(f"Our staff will review this: {item.name} {item.arguments}")
