def output(service, *arguments, status=0, **options):
    result = service.cli(*arguments, **options)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr if status else result.stdout
