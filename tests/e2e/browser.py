from selenium import webdriver
from selenium.webdriver.chrome.service import Service


def open_browser():
    options = webdriver.ChromeOptions()
    # Its sandbox can't start as root, which is how tests often run.
    for flag in ["--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server",
                 "--disable-background-networking", "--window-size=1280,900"]:
        options.add_argument(flag)
    options.ignore_local_proxy_environment_variables()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
