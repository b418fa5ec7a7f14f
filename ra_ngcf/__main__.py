from ra_ngcf.cli import app

app(prog_name="ra-ngcf")
